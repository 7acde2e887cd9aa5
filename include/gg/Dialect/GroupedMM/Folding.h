//===- Folding.h - From linalg ops to an epilogue ---------------*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_FOLDING_H
#define GG_DIALECT_GROUPEDMM_FOLDING_H

#include "mlir/Pass/Pass.h"

namespace gg::grouped_mm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gg/Dialect/GroupedMM/Folding.h.inc"

/// Registers linalg and tensor, which the pass reads.
void registerFoldedDialects(mlir::DialectRegistry &registry);

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_FOLDING_H
