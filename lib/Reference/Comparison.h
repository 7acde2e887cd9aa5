//===- Comparison.h - A program's results against the reference -*- C++ -*-===//

#ifndef GG_LIB_REFERENCE_COMPARISON_H
#define GG_LIB_REFERENCE_COMPARISON_H

#include "Reference.h"

namespace gg::trial {

struct Comparison {
  int64_t elements = 0;
  /// In a large problem, only a sample. Each of the rest must still be finite.
  int64_t compared = 0;
  int64_t wrong = 0;
  double largestError = 0;
  /// The largest error, as a share of what rounding can explain.
  double largestShare = 0;
  std::string firstWrong;
};

/// `found` holds a tensor for each of the function's `results`. `mostWork` counts the
/// reference's multiplications.
Comparison compare(Reference &reference, mlir::ValueRange results,
                   llvm::ArrayRef<const Tensor *> found, double mostWork);

} // namespace gg::trial

#endif // GG_LIB_REFERENCE_COMPARISON_H
