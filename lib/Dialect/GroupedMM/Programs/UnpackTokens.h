//===- UnpackTokens.h - Tokens that are unpacked once, before their product --*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_UNPACKTOKENS_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_UNPACKTOKENS_H

#include "gg/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gg::grouped_mm {

/// Gives a kernel of their own to the quantized tokens that a product's few loading warps would
/// have to unpack and scale, again for each tile of features. Weights always stay packed.
void unpackTokens(mlir::func::FuncOp function, const Target &target);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_UNPACKTOKENS_H
