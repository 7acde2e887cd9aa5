//===- WarpModel.cpp - Configurations whose warps copy and multiply -------===//

#include "Chooser.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using Kind = MatrixInstruction::Kind;

namespace {

struct WarpModel : Chooser {
  void choose() {
    // A lane's neighbouring registers should be neighbours in the result, for wide stores.
    const bool runsAlongRows = config.instruction->d.registerBits.front().row != 0;
    config.swap = pickFlag("swap", runsAlongRows != isColumnMajor(op.getResult()));
    const bool async = target.directLoads ? prefersDirectLoads() : target.asyncCopies;
    config.copy =
        pickName("copy", spell(async ? Copy::Async : Copy::Registers)) == spell(Copy::Async)
            ? Copy::Async
            : Copy::Registers;
    config.copy == Copy::Async && !target.directLoads ? chooseForSmallBlocks()
                                                      : chooseForLargeTiles();
    pick("cluster", 1);
    pick("store_buffers", 0);
    pick("exchange", needsExchange(op) ? std::max(16, config.span(wide)) : 0);
    pickFlag("shorten", false);
    pickOrder(Split::Even);
  }

  /// Decoding wants steps that are deeper than two stages allow.
  bool prefersDirectLoads() const {
    const auto stages = dyn_cast_if_present<IntegerAttr>(values.get("stages"));
    return !fewTokens() && (!stages || stages.getValue() == 2) &&
           llvm::all_of(formats, [&](const OperandFormat &format) {
             return format.aligned && !format.gathered &&
                    int(format.stored.getIntOrFloatBitWidth()) == bits &&
                    (bits <= 16 || format.contiguousK);
           });
  }

  /// Several blocks share a multiprocessor, so that one multiplies while another starts or stores.
  void chooseForSmallBlocks() {
    pickTile(wide, fewTokens() ? std::max(16, config.span(wide))
                               : fitted(wide, manyTokens() ? 128 : 64, 64));
    pickTile(tall, fewTokens() ? 64 : fitted(tall, 128, 64));
    // Quantized operands leave a warp half the room for sums, so one block has twice the warps.
    const bool crowded = quantized();
    const bool roomy = bits == 16 || config.instruction->kind == Kind::Fma;
    pickTeams(wide, ceilDiv(config.tile[wide], crowded ? 32 : 64));
    const int teams = crowded                           ? std::clamp(8 / config.teams[wide], 1, 4)
                      : roomy && config.teams[wide] > 1 ? 2
                                                        : 4;
    pickTeams(tall, std::min(teams, ceilDiv(config.tile[tall], std::max(16, config.span(tall)))));
    config.blocksPerMultiprocessor = pickSize("blocks", fewTokens() ? 3 : crowded ? 1 : 2);

    // Where k is contiguous, whole cache lines are worth more than a third stage.
    const bool alongK = formats[0].contiguousK || formats[1].contiguousK;
    config.tileK = kSwizzleBytes * 8 / bits;
    const bool halve =
        (stagesThatFit() < (alongK ? 2 : 3) && !crowded) || config.instruction->kind == Kind::Fma;
    config.tileK = pickSize("tile_k", halve ? config.tileK / 2 : config.tileK);
    pick("stages", std::clamp(stagesThatFit(), 2, 5));

    const int step = std::max({16, config.span(wide), config.tile[wide] / (bits <= 16 ? 4 : 2)});
    pick("width_step", tokenAxis ? step : config.tile[wide]);
  }

  /// Where registers hold the step that is on its way, shared memory may go to one deep stage.
  void chooseForLargeTiles() {
    const bool direct = config.copy == Copy::Async;
    // A wave of 64 lanes holds twice the sums of one of 32.
    const bool wideWaves = target.warpLanes == 64;
    const bool roomy = bits <= 16 && !promotes() && (wideWaves || !quantized());
    const bool square =
        wideWaves && roomy && !quantized() && countTiles(256) >= target.multiprocessors;
    const int width = !manyTokens() ? 64 : square ? 256 : 128;
    pickTile(wide, fewTokens() ? std::max(16, config.span(wide)) : fitted(wide, width, 64));
    pickTile(tall, fewTokens() ? 64 : fitted(tall, manyTokens() && roomy ? 256 : 128, 64));
    // Where several lanes hold each element of an operand, there is less room for sums.
    const MatrixInstruction &used = *config.instruction;
    const bool crowded = used.a.registers() * used.lanes() > used.m * used.k && bits == 16;
    pickTeams(wide, std::min(2, ceilDiv(config.tile[wide], used.kind == Kind::Fma ? 32 : 64)));
    pickTeams(tall, std::min(crowded && manyTokens() ? 8 : 4,
                             ceilDiv(config.tile[tall], std::max(16, config.span(tall)))));

    // A step takes whole cache lines. Decoding waits for memory at each one, so it takes more.
    config.tileK = kSwizzleBytes * 8 / bits;
    if (used.kind == Kind::Fma)
      config.tileK /= 2;
    else if (fewTokens() && !promotes() && !direct)
      while (config.tileK < std::min<int64_t>(k, 256) &&
             config.tileK * bits / 8 < (regime == Regime::Sparse ? 512 : 256))
        config.tileK *= 2;
    config.tileK = pickSize("tile_k", config.tileK);
    // A lane of RDNA needs about so many registers.
    constexpr int kRegisters = 192;
    const int wanted = std::min(
        fewTokens()     ? 4
        : !manyTokens() ? 3
        : wideWaves     ? 1
                        : 2,
        wideWaves ? INT_MAX : std::max(target.registers / (kRegisters * config.threads()), 1));
    const int least = direct ? 2 : 1;
    config.blocksPerMultiprocessor = pickSize(
        "blocks", std::clamp(target.multiprocessorSharedBytes / (least * stageBytes()), 1, wanted));
    pick("stages", std::clamp(stagesThatFit(), least, 2));
    // Several blocks take turns by themselves.
    if (direct)
      pickFlag("alternate", config.blocksPerMultiprocessor == 1 && canAlternate(config, formats));

    const int step = std::max({16, config.span(wide), config.tile[wide] / (bits <= 16 ? 8 : 2)});
    pick("width_step", tokenAxis ? step : config.tile[wide]);
  }

  /// How many square tiles of this side a typical call has.
  int64_t countTiles(int side) const {
    const int64_t width = tokenAxis ? rows / groups : extent[wide];
    return groups * ceilDiv(width, side) * ceilDiv(extent[tall], side);
  }
};

} // namespace

NamedAttrList gg::grouped_mm::chooseForWarps(const Chooser &chooser) {
  WarpModel model{chooser};
  model.choose();
  return model.values;
}
