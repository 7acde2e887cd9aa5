//===- Distribute.h - The rewrites of --gg-distribute -----------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_DISTRIBUTE_H
#define GG_LIB_DIALECT_TILE_LANES_DISTRIBUTE_H

#include "Epilogue.h"
#include "Layouts.h"
#include "Structure.h"

namespace gg::tile {

void copyAsynchronously(CopyOp op, const Config &config);
/// Makes both halves of a copy through registers.
void copyThroughRegisters(FetchOp fetch, PutOp put, const Config &config);
mlir::LogicalResult copyInBulk(CopyOp op, const Config &config);
/// One warp makes the whole copy.
void copyByLoader(CopyOp op, const Config &config);
void distributeDot(SharedDotOp op, const Config &config);
/// A tile's width is along the axis `wide`. The teams' store buffers start at the address
/// `buffers`.
void storeFromSums(StoreOp op, const Config &config, int wide, int buffers);
void distributeStoreBox(StoreBoxOp op, const Config &config, int wide, int buffers);
void distributeHold(HoldOp op, const Config &config);
/// Passes the sums through the exchange at `address`, some rows along `axis` at a time.
void storeByExchange(const Outputs &outputs, const Config &config, int axis, int address);

/// The limit of a window's rows, if a bulk copy would not stop there by itself.
mlir::Value getBulkEnd(const Window &window);
/// The indices of a place in a window.
Values getIndicesAt(Emitter &e, const Window &window, Point point);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_DISTRIBUTE_H
