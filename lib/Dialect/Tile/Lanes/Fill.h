//===- Fill.h - Writing what no tile covers ---------------------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_FILL_H
#define GG_LIB_DIALECT_TILE_LANES_FILL_H

#include "gg/Dialect/Tile/Emitter.h"

namespace gg::tile {

/// This is warp `warp` of the `warps` that fill in each block.
void lowerFill(FillOp op, Term warp, int warps, int lanes);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_FILL_H
