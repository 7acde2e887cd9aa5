//===- BuildEpilogue.h - A chain of ops as an epilogue ----------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_FOLDING_BUILDEPILOGUE_H
#define GG_LIB_DIALECT_GROUPEDMM_FOLDING_BUILDEPILOGUE_H

#include "Chain.h"

namespace gg::grouped_mm {

/// Builds an epilogue of `product` that gives the chain's results, and leaves the chain as it is.
/// Null if an operand lines up with no part. What it returns may still be invalid.
EpilogueOp buildEpilogue(mlir::OpBuilder &b, const Chain &chain, mlir::Value product);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_FOLDING_BUILDEPILOGUE_H
