//===- TensorMemory.h - What a kernel keeps in tensor memory ----*- C++ -*-===//
//
// It has 128 lanes, one for each row of an instruction. Slots of sums come first, each with the
// tile's strips of 128 rows side by side. A K step's scales follow.
//
//===----------------------------------------------------------------------===//

#ifndef GG_TARGET_TENSORMEMORY_H
#define GG_TARGET_TENSORMEMORY_H

#include "gg/Target/Staging.h"

namespace gg {

constexpr int kTensorColumns = 512;

struct TensorMemoryPlan {
  /// `step` is the k of a K step.
  TensorMemoryPlan(const TeamLayout &layout, int step);

  /// For scales of one of the tile's axes: the tiles of `kSwizzledRows`, and the first column of
  /// one of those for `kSwizzledBlocks` from `block` on.
  int countScaleTiles(int axis) const { return scaleTiles[axis]; }
  int findScales(int axis, int tile, int block) const;
  int countColumns() const { return findScales(0, 0, blocks); }

  int slotColumns;
  /// As many as fit, from two to four. With two the products of a tile overlap the epilogue of the
  /// last. Sums that are promoted take a slot in each K step.
  int slots;

private:
  std::array<int, 2> scaleTiles;
  int blocks;
};

} // namespace gg

#endif // GG_TARGET_TENSORMEMORY_H
