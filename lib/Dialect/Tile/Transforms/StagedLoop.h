//===- StagedLoop.h - The K loops that --gg-stage-loads leaves --*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_TRANSFORMS_STAGEDLOOP_H
#define GG_LIB_DIALECT_TILE_TRANSFORMS_STAGEDLOOP_H

#include "gg/Dialect/Tile/Tile.h"

namespace gg::tile {

/// Reports a kernel unless all its work on shared memory lies in K loops that carry only their
/// sums, and in which each step acquires a slot, fills, commits, waits for, multiplies and releases
/// it.
mlir::LogicalResult checkStagedLoops(KernelOp kernel);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_TRANSFORMS_STAGEDLOOP_H
