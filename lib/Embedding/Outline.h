//===- Outline.h - A fused matmul as a function's text ----------*- C++ -*-===//

#ifndef GG_LIB_EMBEDDING_OUTLINE_H
#define GG_LIB_EMBEDDING_OUTLINE_H

#include "gg/Dialect/GroupedMM/Fusion.h"

namespace gg {

/// The operands of the ops that none of them defines.
llvm::SmallVector<mlir::OpOperand *> listOutsideOperands(const grouped_mm::Fusion &fusion);

/// The operand that a kernel writes the op's result onto; null if there is none.
mlir::OpOperand *findInPlaceOperand(mlir::Operation *op);

/// Reports what cannot lie in a buffer of packed rows.
mlir::LogicalResult verifyPackable(const grouped_mm::Fusion &fusion);

/// The ops as a function of their outside operands, with every matrix in packed rows.
std::string outline(const grouped_mm::Fusion &fusion);

} // namespace gg

#endif // GG_LIB_EMBEDDING_OUTLINE_H
