//===- Passes.h - Passes on the tile dialect --------------------- -*- C++ -*-===//

#ifndef GG_DIALECT_TILE_PASSES_H
#define GG_DIALECT_TILE_PASSES_H

#include "mlir/Pass/Pass.h"

namespace gg::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gg/Dialect/Tile/Passes.h.inc"

} // namespace gg::tile

#endif // GG_DIALECT_TILE_PASSES_H
