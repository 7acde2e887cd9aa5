//===- Quantized.h - What a program does beside its quantized products --*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_QUANTIZED_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_QUANTIZED_H

#include "gg/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gg::grouped_mm {

/// A factor that changes along K cannot wait for the sums. It multiplies the scales first, in a
/// kernel of its own.
void spreadFactors(mlir::func::FuncOp function);

/// Lets a quantize join a product even if it needs wide tiles, where those are as fast.
void joinQuantizes(mlir::func::FuncOp function, const Target &target);

/// Lets FP8 tokens that are quantized here lie as suits the FP4 weights that they meet. It changes
/// the order of a sum, so the number of rows has no say in it.
void dealCodes(mlir::func::FuncOp function, const Target &target);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_QUANTIZED_H
