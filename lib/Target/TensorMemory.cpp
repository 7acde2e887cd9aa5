//===- TensorMemory.cpp - What a kernel keeps in tensor memory ------------===//

#include "gg/Target/TensorMemory.h"

using namespace gg;

TensorMemoryPlan::TensorMemoryPlan(const TeamLayout &layout, int step)
    : slotColumns(layout.tile[0] * layout.tile[1] / layout.instruction->m), slots(0),
      scaleTiles{int(llvm::divideCeil(layout.tile[0], kSwizzledRows)),
                 int(llvm::divideCeil(layout.tile[1], kSwizzledRows))},
      blocks(layout.instruction->scaleBlock > 0 ? step / layout.instruction->scaleBlock : 0) {
  slots = std::clamp((kTensorColumns - countColumns()) / std::max(1, slotColumns), 2, 4);
}

int TensorMemoryPlan::findScales(int axis, int tile, int block) const {
  constexpr int kTileColumns = 4;
  const int before =
      block / kSwizzledBlocks * (scaleTiles[0] + scaleTiles[1]) + axis * scaleTiles[0];
  return slots * slotColumns + (before + tile) * kTileColumns;
}
