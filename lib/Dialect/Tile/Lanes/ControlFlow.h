//===- ControlFlow.h - Loops and branches around tiles ----------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_CONTROLFLOW_H
#define GG_LIB_DIALECT_TILE_LANES_CONTROLFLOW_H

#include "gg/Dialect/Tile/Emitter.h"

namespace gg::tile {

/// Replaces each `tile.work` with its body. Reports a kernel that still has earlier ops.
mlir::LogicalResult inlineWork(KernelOp kernel);

/// A tile that a loop or a branch passes on is first wrapped in a cast from its pieces, and
/// unwrapped by its users. This passes the pieces on instead, and removes the casts.
mlir::LogicalResult
passPieces(KernelOp kernel,
           llvm::function_ref<llvm::SmallVector<mlir::Type>(mlir::ShapedType)> pieceTypes);
mlir::Value wrapPieces(Emitter &e, mlir::Type tile, mlir::ValueRange pieces);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_CONTROLFLOW_H
