//===- Checks.h - What the verifiers of tile ops share ----------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_VERIFIERS_CHECKS_H
#define GG_LIB_DIALECT_TILE_VERIFIERS_CHECKS_H

#include "gg/Dialect/Tile/Tile.h"
#include "gg/Target/Rules.h"

#include "mlir/IR/TypeUtilities.h"

namespace gg::tile {

/// Reports the first requirement that does not hold. All are evaluated, so none may rely on
/// another.
mlir::LogicalResult require(mlir::Operation *op, llvm::ArrayRef<Requirement> requirements);

mlir::LogicalResult verifyWindow(mlir::Operation *op, const Window &window);
/// Of an op's attribute or layout.
mlir::LogicalResult verifyInstruction(mlir::Operation *op, const MatrixInstruction &instruction);

inline KernelOp kernelOf(mlir::Operation *op) { return op->getParentOfType<KernelOp>(); }
/// Whether it is one of the kernel's own, and no view or table.
inline bool isKernelBuffer(mlir::Value buffer) { return llvm::isa<mlir::BlockArgument>(buffer); }
inline bool within(int64_t value, int64_t least, int64_t most) {
  return value >= least && value <= most;
}
inline int countElementBits(mlir::Value value) {
  const mlir::Type element = mlir::getElementTypeOrSelf(value);
  return element.isIntOrFloat() ? int(element.getIntOrFloatBitWidth()) : 0;
}
inline bool isWideFloat(mlir::Type type) { return type.isBF16() || type.isF16() || type.isF32(); }
inline bool isCode(mlir::Type type) {
  return llvm::isa<mlir::Float8E4M3FNType, mlir::Float8E4M3FNUZType, mlir::Float4E2M1FNType>(
             type) ||
         type.isSignlessInteger(4);
}

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_VERIFIERS_CHECKS_H
