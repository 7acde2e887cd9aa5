//===- Fusion.h - A matmul with the ops that join its kernel ----*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_FUSION_H
#define GG_DIALECT_GROUPEDMM_FUSION_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Target/Staging.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace gg::grouped_mm {

/// Marks a dequantize that is a kernel of its own. It has row-major data, and no factor.
constexpr llvm::StringLiteral kApartAttribute = "gg.apart";
/// Marks a quantize that joins its matmul even if that takes a tile of `kJoinedColumns`, and a
/// `tensor.concat` whose two parts its matmul reads where they lie.
constexpr llvm::StringLiteral kJoinedAttribute = "gg.joined";
constexpr int kJoinedColumns = 256;
/// Marks a quantize, and the dequantize of its codes, if they lie as `kDealtDepth` says.
constexpr llvm::StringLiteral kDealtAttribute = "gg.dealt";
/// Marks a matmul whose offsets and weights were complete before the previous launch could start.
constexpr llvm::StringLiteral kSettledAttribute = "gg.settled";
/// On a matmul: what the blocks of such an operand required its offsets to be multiples of.
constexpr llvm::StringLiteral kMultipleAttribute = "gg.multiple";

/// Where a matmul's operand comes from.
struct Source {
  /// Of operand 0 or 1.
  Source(MatmulOp matmul, int operand);

  /// The tensor that lies in memory.
  mlir::Value stored;
  /// With both, it is the dequantized rows that are gathered.
  DequantizeOp dequantize;
  GatherOp gather;
  /// Or `stored` is the first of this op's inputs.
  mlir::tensor::ConcatOp concat;
};

/// Whether both lie in memory as the two parts of an operand must.
bool lieAlike(mlir::Value first, mlir::Value second);

/// A tensor that the kernel writes.
struct Output {
  enum class Holds { Values, Codes, Scales };

  /// A result of the matmul, of its epilogue, or of the op that quantizes one of those.
  mlir::Value value;
  Part part = Part::Element;
  ScatterOp scatter;
  /// The first of the epilogue's values that it is made of.
  int first = 0;
  Holds holds = Holds::Values;

  /// The tensor that lies in memory.
  mlir::Value stored() const;
};

/// A tensor that a kernel is given.
struct Buffer {
  std::string name;
  mlir::Value value;
  /// One letter for each dimension; '_' where it is related to no other.
  std::string symbols;
  /// A dimension's size is that of its symbol divided by this, rounded up.
  llvm::SmallVector<int64_t, 4> blocks;
  bool columnMajor = false;
  /// In bytes.
  unsigned align = 1;
  /// For one that is written in place, the tensor that it starts as.
  mlir::Value into;
};

/// It names only the ops that a kernel can take in, and may leave out others around the matmul.
/// The ops must have been verified.
struct Fusion {
  explicit Fusion(MatmulOp matmul);

  /// What the kernel reads, and what it writes: one buffer for each output.
  llvm::SmallVector<Buffer> inputs() const;
  llvm::SmallVector<Buffer> results() const;
  /// In an order in which each follows those whose results it takes.
  llvm::SmallVector<mlir::Operation *> ops() const;

  /// How the epilogue takes the product.
  Part productPart() const;
  /// Whether a result or an input holds pairs, sums or scales.
  bool mixesColumns() const;
  /// What a tile's side along N must be a multiple of.
  int leastColumns() const;
  /// Whether an operand's factor changes along K, which no kernel can take.
  bool hasFactorsAlongK(int operand) const;
  /// Of operand 0 or 1. A scale that is the same all along K is left out: it multiplies the result.
  OperandFormat format(int operand) const;

  mutable MatmulOp matmul;
  std::array<Source, 2> sources;
  mutable EpilogueOp epilogue;
  /// At most one result is quantized in the kernel.
  mutable QuantizeOp quantize;
  llvm::SmallVector<Output> outputs;
};

/// How many values a tensor of this part gives to an epilogue's region, or takes from it.
inline int countValues(Part part) {
  return part == Part::Concatenated || part == Part::Interleaved ? 2 : 1;
}

/// Of a dequantize that stands apart.
llvm::SmallVector<Buffer> getUnpackBuffers(DequantizeOp op);

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_FUSION_H
