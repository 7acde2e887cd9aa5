//===- CpuModel.cpp - Configurations for the CPU's caches -----------------===//

#include "Chooser.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

constexpr int64_t kEnoughTiles = 32;

struct CpuModel : Chooser {
  void choose() {
    const VectorUnit *pinned = findVectorUnit(pickName("vectors", usualVectorUnit().name));
    const VectorUnit &unit = pinned ? *pinned : usualVectorUnit();
    const int streamed = pickFlag("swap", streamsLhs()) ? 0 : 1;
    const bool alongK = formats[streamed].contiguousK;
    const bool blocks = unit.blockProducts && formats[0].value.isBF16();

    // Each operand is packed again for every tile along the other's axis, so tiles are as large as
    // L2 allows, while there are enough for many cores. Weights whose features are contiguous come
    // quickest in long rows.
    const int held = 1 - streamed;
    pickTile(held, held == wide && fewTokens() ? 16 : fitted(held, 128, 64));
    const bool longRows = fewTokens() && !alongK;
    const int longest = blocks && (longRows || !fewTokens()) ? 512 : longRows ? 1024 : 256;
    int side = fitted(streamed, longest, 64);
    while (side > (longRows ? 256 : 64) && countTiles(held, side) < kEnoughTiles)
      side /= 2;
    pickTile(streamed, side);
    pick("tile_k", endsOnSteps(op) ? kPromotionDepth : chooseDepth(alongK, blocks));
    // The loops end where the rows do, so one version serves every width.
    pick("width_step", config.tile[wide]);
    pickFlag("shorten", true);
    // Within a band, full tiles and a group's remainder would alternate, and so would the workers.
    pick("band", 1);
    pickOrder(Split::Fixed);
  }

  /// Of a typical call, if tiles have this `side` across the axis `held`.
  int64_t countTiles(int held, int side) const {
    const int64_t busy = regime == Regime::Sparse ? std::max<int64_t>(rows, 1) : groups;
    auto along = [&](int axis, int size) {
      return ceilDiv(std::max<int64_t>(axis == tokenAxis ? rows / groups : extent[axis], 1), size);
    };
    return std::min(busy, kEnoughTiles) *
           std::min<int64_t>(along(held, config.tile[held]), kEnoughTiles) * along(1 - held, side);
  }

  /// The rows may change it only where that leaves the order of a sum alone.
  int chooseDepth(bool alongK, bool blocks) const {
    if (blocks)
      return alongK ? 512 : 128;
    if (!alongK)
      return fewTokens() ? 16 : 128;
    if (!raggedSum() && k < kLaneSumDepth)
      return 32 * std::max(1, ceilDiv(k, 32));
    // Memory is quickest when each row of the weights is read from end to end.
    const int64_t whole = int64_t(ceilDiv(k, kLaneSumDepth)) * kLaneSumDepth;
    return fewTokens() ? int(std::clamp<int64_t>(whole, kLaneSumDepth, kLongestCpuSide))
                       : kLaneSumDepth;
  }

  /// The weights stream past the tokens. Without those, the sums should lie as the result does.
  bool streamsLhs() const {
    if (tokenAxis)
      return tall == 0;
    return formats[0].contiguousK == formats[1].contiguousK ? isColumnMajor(op.getResult())
                                                            : formats[1].contiguousK;
  }
};

} // namespace

NamedAttrList gg::grouped_mm::chooseForCpu(const Chooser &chooser) {
  CpuModel model{chooser};
  model.choose();
  return model.values;
}
