//===- Distribute.h - The rewrites of --gg-distribute -----------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_DISTRIBUTE_H
#define GG_LIB_DIALECT_TILE_LANES_DISTRIBUTE_H

#include "Layouts.h"
#include "Structure.h"

namespace gg::tile {

mlir::LogicalResult distributeCopy(CopyOp op, const Config &config);
/// Takes the `tile.fetch` with it.
mlir::LogicalResult distributePut(PutOp op, const Config &config);
void distributeDot(SharedDotOp op, const Config &config);
/// The teams' store buffers start at the address `buffers`.
void distributeStore(StoreOp op, const Config &config, int buffers);

/// The limit of a window's rows, if a bulk copy would not stop there by itself.
mlir::Value getBulkEnd(const Window &window);
/// The indices of a place in a window.
Values getIndicesAt(Emitter &e, const Window &window, Point point);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_DISTRIBUTE_H
