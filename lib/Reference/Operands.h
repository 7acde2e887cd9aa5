//===- Operands.h - Seeded random arguments for a run -----------*- C++ -*-===//

#ifndef GG_LIB_REFERENCE_OPERANDS_H
#define GG_LIB_REFERENCE_OPERANDS_H

#include "Shapes.h"

namespace gg::trial {

/// Gives each argument values that suit the ops which use it. What no op may read stays NaN.
Status fillArguments(mlir::Block &body, const Shapes &shapes, const Choices &choices,
                     llvm::MutableArrayRef<Tensor> arguments);

} // namespace gg::trial

#endif // GG_LIB_REFERENCE_OPERANDS_H
