//===- Zeros.h - Whether an epilogue may stand for plain ops ----*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_FOLDING_ZEROS_H
#define GG_LIB_DIALECT_GROUPEDMM_FOLDING_ZEROS_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"

namespace gg::grouped_mm {

/// Whether some elements may be zero by promise, and not as a product.
bool mayPromiseZeros(MatmulOp op);

/// Whether the region is proven to yield +0 for a product of 0, whatever its other inputs hold.
bool keepsZeros(EpilogueOp op);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_FOLDING_ZEROS_H
