//===- KnownIntegers.h - What the IR proves of an integer -------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_OFFSETS_KNOWNINTEGERS_H
#define GG_LIB_DIALECT_GROUPEDMM_OFFSETS_KNOWNINTEGERS_H

#include "mlir/IR/Value.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "llvm/ADT/DenseMap.h"

namespace gg::grouped_mm {

struct Known {
  int64_t least() const { return range.smin().getSExtValue(); }
  int64_t most() const { return range.smax().getSExtValue(); }

  mlir::ConstantIntRanges range;
  /// The signed value is a multiple of this; 0 if it is zero.
  uint64_t multiple = 1;
};

/// Upstream's analysis of ranges has one range for a whole tensor, and stops at tensor and linalg
/// ops. This follows single entries through those, asks each other op for its own range, and keeps
/// track of divisors. Its work is bounded: past that, it knows nothing.
class KnownIntegers {
public:
  static constexpr int64_t kAnyEntry = -1;

  /// Of an entry of a vector, or of a scalar. Within a linalg op of one loop, `entry` is the
  /// iteration.
  Known find(mlir::Value value, int64_t entry = kAnyEntry);

private:
  Known findAnew(mlir::Value value, int64_t entry);
  Known findInTensor(mlir::OpResult result, int64_t entry);
  Known findArgument(mlir::BlockArgument argument, int64_t entry);
  Known findCarried(mlir::Value carried, mlir::Value first, mlir::Value next);
  Known compute(mlir::OpResult result, int64_t entry);
  int64_t findIndex(mlir::ValueRange indices, int64_t entry);

  llvm::DenseMap<std::pair<mlir::Value, int64_t>, Known> found;
  /// The divisors of loop-carried values that are being tried.
  llvm::DenseMap<mlir::Value, uint64_t> assumed;
  int depth = 0, steps = 0;
};

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_OFFSETS_KNOWNINTEGERS_H
