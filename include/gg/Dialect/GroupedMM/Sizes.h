//===- Sizes.h - Each group's end, from each group's length -----*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_SIZES_H
#define GG_DIALECT_GROUPEDMM_SIZES_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"

namespace gg::grouped_mm {

/// Gives a matmul that has a tensor of sizes one of i64 offsets instead, which an all-parallel
/// `linalg.generic` makes just before it. Negative and huge sizes give offsets that break a rule.
/// The linalg and scf dialects must be loaded.
void sizesToOffsets(mlir::OpBuilder &b, MatmulOp op);

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_SIZES_H
