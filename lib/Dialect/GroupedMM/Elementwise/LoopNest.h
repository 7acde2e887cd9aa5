//===- LoopNest.h - What an elementwise kernel reads and writes -*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_ELEMENTWISE_LOOPNEST_H
#define GG_LIB_DIALECT_GROUPEDMM_ELEMENTWISE_LOOPNEST_H

#include "gg/Dialect/GroupedMM/Fusion.h"

namespace gg::grouped_mm {

/// FP8 and FP4, which a kernel holds as one byte for each element.
bool isNarrow(mlir::Type element);
int getElementBits(mlir::Value tensor);
int getContiguousDim(mlir::Value tensor);
/// The most elements that one aligned access can take.
int getAlignedLength(mlir::Value tensor);
/// Null unless the tensor is a constant.
mlir::ElementsAttr getConstant(mlir::Value tensor);

/// A tensor, and the element of it that each iteration takes.
struct Access {
  mlir::Value tensor;
  mlir::AffineMap map;
  /// The body's argument that stands for the element.
  mlir::Value element;
};

/// Parallel loops around a body on scalars.
struct LoopNest {
  /// Of a `linalg.generic` or a `grouped_mm.scatter`. Reports what a kernel cannot do.
  static mlir::FailureOr<LoopNest> of(mlir::Operation *op);

  int rank() const { return int(extents.size()); }
  /// The loop along which an access's elements are adjacent in memory.
  std::optional<int> getContiguousLoop(const Access &access) const;
  /// As a `RowKernel` takes them. Dimensions that a loop ties together share a symbol.
  llvm::SmallVector<Buffer> getBuffers() const;

  mlir::Operation *op;
  /// Each is static if any tensor says how long it is.
  llvm::SmallVector<int64_t> extents;
  llvm::SmallVector<Access> reads, writes;
  /// The scalar ops in order: those of the function, then those of the body.
  llvm::SmallVector<mlir::Operation *> steps;
  /// The body's arguments that stand for scalar operands, each with its operand.
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> scalars;
  /// What each write stores.
  llvm::SmallVector<mlir::Value> yielded;
  /// Of a scatter, the element that stands for the first loop's index in the writes.
  mlir::Value row;
};

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_ELEMENTWISE_LOOPNEST_H
