//===- Reference.h - A function, interpreted as it is written ---*- C++ -*-===//
//
// An element is computed when it is asked for, from the elements that it needs. So a sample of a
// large result costs only its share.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_REFERENCE_REFERENCE_H
#define GG_LIB_REFERENCE_REFERENCE_H

#include "Groups.h"
#include "Shapes.h"

#include <map>

namespace gg::trial {

/// How a tensor's elements are computed.
struct Formula {
  std::function<Bound(At)> element;
  /// Whether elements cost enough to be remembered.
  bool costly = false;
  /// Whether an element is a zero that the op promises, or one that it leaves alone. May be null.
  std::function<bool(At)> isFixed = nullptr;
  /// Of a matrix whose scales depend on the group that a matmul takes it for. May be null.
  std::function<Bound(At, int64_t group)> inGroup = nullptr;
};

/// A tensor of the function.
class Node {
public:
  Node(Formula formula, Position shape) : formula(std::move(formula)), shape(std::move(shape)) {}

  Bound operator()(At position);
  bool isFixed(At position) const { return formula.isFixed && formula.isFixed(position); }

  const Formula formula;
  const Position shape;

private:
  /// Each holds the last element whose number led to it.
  std::vector<std::pair<int64_t, Bound>> slots;
};

class Reference {
public:
  /// There is a tensor for each argument. One must not change once it has been read.
  Reference(const Shapes &shapes, std::vector<const Tensor *> arguments)
      : shapes(shapes), arguments(std::move(arguments)) {}

  Node &operator[](mlir::Value tensor);
  /// A scalar of the function's body.
  Bound scalar(mlir::Value value);
  /// What a block of scalar ops yields. `loops` are the values of `linalg.index`.
  llvm::SmallVector<Bound> run(mlir::Block &block, llvm::ArrayRef<Bound> given, At loops = {});
  /// All elements of a tensor of integers, which must be exact.
  std::vector<int64_t> integers(mlir::Value tensor);
  /// Of an op that has a `Division`.
  const Groups &groups(mlir::Operation *op);

  /// Records the first reason why there is no reference. Values after it mean nothing.
  void fail(Status reason);
  const Status &status() const { return failure; }

  const Shapes &shapes;
  /// The function's results as the program gave them.
  llvm::DenseMap<mlir::Value, const Tensor *> found;
  /// So far, in multiplications.
  double work = 0;
  /// Of one op on scalars.
  static constexpr double kStepCost = 100;

private:
  void execute(mlir::Operation &op, At loops);
  llvm::SmallVector<Bound> executeRegions(mlir::Operation &op, At loops);
  Bound extract(mlir::Operation &op);
  void refuse(mlir::Operation &op);

  const std::vector<const Tensor *> arguments;
  llvm::DenseMap<mlir::Value, std::unique_ptr<Node>> nodes;
  /// No op runs within itself, so one place for each scalar is enough.
  llvm::DenseMap<mlir::Value, Bound> scalars;
  llvm::DenseMap<mlir::Operation *, Step> steps;
  std::map<mlir::Operation *, Groups> divided;
  Status failure;
};

// Each of these three gives a formula with no `element` for an op that it does not know.

/// A matmul, and the ops that can fuse into one.
Formula describeProduct(Reference &reference, mlir::OpResult result);
Formula describeRows(Reference &reference, mlir::OpResult result);
/// The ops of arith, math, linalg and tensor.
Formula describeUpstream(Reference &reference, mlir::OpResult result);

/// Where the scale of an element lies. `group` counts only for scales of `rank` that have groups.
Position findScale(llvm::ArrayRef<int64_t> block, bool swizzled, size_t rank, At element,
                   int64_t group);
/// The elements of a `grouped_mm.histogram` of this shape.
std::vector<int64_t> countIds(llvm::ArrayRef<int64_t> ids, At shape);
/// The largest of the parts that an amax makes of one matrix.
Bound findLargestPart(Reference &reference, grouped_mm::AmaxOp op, int64_t matrix);

/// Where the value at `at` has its code among those that a quantize writes or a dequantize reads,
/// and the reverse.
Position exchangeDealt(mlir::Operation *op, At at);

} // namespace gg::trial

#endif // GG_LIB_REFERENCE_REFERENCE_H
