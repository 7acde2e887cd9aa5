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

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_QUANTIZED_H
