//===- Passes.h - Passes on the grouped_mm dialect --------------- -*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_PASSES_H
#define GG_DIALECT_GROUPEDMM_PASSES_H

#include "mlir/Pass/Pass.h"

namespace gg::grouped_mm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gg/Dialect/GroupedMM/Passes.h.inc"

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_PASSES_H
