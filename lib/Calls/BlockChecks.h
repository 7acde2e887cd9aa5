//===- BlockChecks.h - Whether a block's tensors fit together ---*- C++ -*-===//

#ifndef GG_LIB_CALLS_BLOCKCHECKS_H
#define GG_LIB_CALLS_BLOCKCHECKS_H

#include "Operands.h"

namespace gg::calls {

/// Only then can a block be described.
bool hasTypesAndRanks(Planner &planner);
/// The rest. `gate` is null if there is none.
void checkBlock(Planner &planner, const GgMoeOptions &options, const Operand &up,
                const Operand &down, const Operand *gate);

} // namespace gg::calls

#endif // GG_LIB_CALLS_BLOCKCHECKS_H
