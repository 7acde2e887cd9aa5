//===- CheckOffsets.h - The verifier that runs in the kernel ----*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_TRANSFORMS_CHECKOFFSETS_H
#define GG_LIB_DIALECT_TILE_TRANSFORMS_CHECKOFFSETS_H

#include "gg/Dialect/Tile/Tile.h"

namespace gg::tile {

/// Replaces the op with code in which each warp of `lanes` lanes reaches the verdict by itself.
void expandCheck(CheckOp op, int lanes);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_TRANSFORMS_CHECKOFFSETS_H
