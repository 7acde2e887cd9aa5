//===- Formulas.h - Elementary functions of f32 -----------------*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_TILETOLLVM_FORMULAS_H
#define GG_LIB_CONVERSION_TILETOLLVM_FORMULAS_H

#include "gg/Target/Target.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace gg {

/// Gives the flag `afn` to the ops of `1 / (1 + exp(x))`, if `op` is its division. The result only
/// loses its subnormal values.
void relaxLogistic(mlir::Operation *op);

/// Emits the value of an op on f32 before it. Null if the op is left to upstream's patterns.
mlir::Value buildFormula(mlir::Operation *op, Backend backend);

/// A scalar or vector type, with other elements.
inline mlir::Type withElements(mlir::Type type, mlir::Type element) {
  auto vector = mlir::dyn_cast<mlir::VectorType>(type);
  return vector ? vector.clone(element) : element;
}

} // namespace gg

#endif // GG_LIB_CONVERSION_TILETOLLVM_FORMULAS_H
