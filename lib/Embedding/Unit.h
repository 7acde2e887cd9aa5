//===- Unit.h - The ops that one call computes ------------------*- C++ -*-===//

#ifndef GG_LIB_EMBEDDING_UNIT_H
#define GG_LIB_EMBEDDING_UNIT_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "llvm/ADT/SetVector.h"

namespace gg {

/// An op, with the `dequantize` and `gather` ops before it, and the epilogue and scatters that join
/// its kernel.
struct Unit {
  explicit Unit(mlir::Operation *main);

  /// The operands that none of the ops defines.
  llvm::SmallVector<mlir::OpOperand *> listInputs() const;
  /// The ops as a function of those, for `ggCall`.
  std::string outline() const;

  mlir::Operation *main;
  /// Each follows those whose results it takes, and the last is the last in its block.
  llvm::SetVector<mlir::Operation *> ops;
  llvm::SmallVector<mlir::OpResult> results;
};

/// Whether the user's unit takes in the op that makes this operand.
bool absorbs(mlir::OpOperand &use);

/// Whether this use may put off the work of the op that it reads, until its own place.
bool mayDefer(mlir::OpOperand &use);

/// The operand that a kernel writes the op's result onto; null if there is none.
mlir::OpOperand *findInPlaceOperand(mlir::Operation *op);

/// As text on which the command line has no bearing, with only the function's own location.
std::string printFunction(mlir::Operation *function);

} // namespace gg

#endif // GG_LIB_EMBEDDING_UNIT_H
