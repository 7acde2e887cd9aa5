//===- Reference.h - What each output must hold -----------------*- C++ -*-===//

#ifndef GG_TOOLS_GG_RUN_REFERENCE_H
#define GG_TOOLS_GG_RUN_REFERENCE_H

#include "Problem.h"

namespace gg::run {

struct Comparison {
  int64_t elements = 0;
  /// In a large problem, only a sample of the sums. Each of the rest must still be finite.
  int64_t compared = 0;
  int64_t wrong = 0;
  double largestError = 0;
  /// The largest error, as a share of what rounding can explain.
  double largestShare = 0;
  std::string firstWrong;
};

/// `tensors` are as the kernel left them, and `before` is what each of its outputs had held.
Comparison compare(const Problem &problem, llvm::ArrayRef<Tensor> tensors,
                   llvm::ArrayRef<Tensor> before);

} // namespace gg::run

#endif // GG_TOOLS_GG_RUN_REFERENCE_H
