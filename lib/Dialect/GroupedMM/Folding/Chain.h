//===- Chain.h - The elementwise ops that follow a matmul -------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_FOLDING_CHAIN_H
#define GG_LIB_DIALECT_GROUPEDMM_FOLDING_CHAIN_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace gg::grouped_mm {

/// The op, if each element of its results is made from one element of each operand.
mlir::linalg::LinalgOp asElementwise(mlir::Operation *op);

/// Nothing but these ops and `tensor.dim` uses their values before the last of them.
class Chain {
public:
  /// The longest.
  explicit Chain(MatmulOp matmul);
  void dropLast();

  /// How the slices, if there are any, split the product.
  Part pairing() const { return slices.empty() ? Part::Element : slicing; }
  /// Whether a value of the chain has both columns of each pair.
  bool isPaired(mlir::Value value) const { return !slices.empty() && !halved.lookup(value); }
  bool contains(mlir::Value value) const { return halved.contains(value); }
  /// Whether a use of one of its values will read the epilogue's result. Another epilogue keeps
  /// the product itself.
  bool escapesThrough(mlir::OpOperand &use) const;
  /// The values that are used afterwards.
  llvm::SmallVector<mlir::Value> results() const;
  /// Whether an op only asks for a size.
  static bool measures(mlir::Operation *op);
  /// A size of a value of the chain, taken from the matmul's operands.
  mlir::Value sizeOf(mlir::OpBuilder &b, mlir::Value value, int64_t dim) const;

  mutable MatmulOp matmul;
  llvm::SetVector<mlir::Operation *> ops;
  /// Which column of each pair a slice takes.
  llvm::DenseMap<mlir::Operation *, int> slices;
  /// Of the product and of each op's results: whether it has half of the product's columns.
  llvm::MapVector<mlir::Value, bool> halved;

private:
  bool addSlice(mlir::Operation *op);
  bool addElementwise(mlir::Operation *op);
  bool isExtent(mlir::OpFoldResult size, size_t dim) const;

  Part slicing = Part::Element;
};

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_FOLDING_CHAIN_H
