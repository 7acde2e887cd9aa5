//===- Operands.h - Seeded random buffers for a run -------------*- C++ -*-===//

#ifndef GG_TOOLS_GG_RUN_OPERANDS_H
#define GG_TOOLS_GG_RUN_OPERANDS_H

#include "Problem.h"

namespace gg::run {

/// One tensor for each of the plan's buffers. What the kernel must write or must not read is NaN.
Result<std::vector<Tensor>> makeTensors(const Problem &problem, const LaunchPlan &plan,
                                        uint64_t seed);

} // namespace gg::run

#endif // GG_TOOLS_GG_RUN_OPERANDS_H
