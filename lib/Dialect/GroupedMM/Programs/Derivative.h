//===- Derivative.h - The derivative of a scalar function -------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_DERIVATIVE_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_DERIVATIVE_H

#include "mlir/IR/Builders.h"

namespace gg::grouped_mm {

/// Given the `gradient` of `result`, builds that of each of `inputs`, in reverse mode. All are in
/// the builder's block. It reports an op that it has no rule for.
mlir::FailureOr<llvm::SmallVector<mlir::Value>> differentiate(mlir::ImplicitLocOpBuilder &b,
                                                              mlir::Value result,
                                                              mlir::Value gradient,
                                                              mlir::ValueRange inputs);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_DERIVATIVE_H
