//===- WarpGroupModel.cpp - Configurations with a producer ----------------===//
//
// Features lie on the instruction's M, which is 64 for wgmma and 128 for tcgen05, and tokens on its
// N. With wgmma many tokens of FP8 lie on M: a thread holds two rows but a quarter of the columns,
// and shared memory has no bandwidth left to give it a scale for each of those in every K step.
//
//===----------------------------------------------------------------------===//

#include "Chooser.h"
#include "gg/Target/Registers.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

constexpr int kTeamRows = 64, kLongSum = 4096;

/// The tall side and the wide one.
using Sides = std::pair<int, int>;

struct WarpGroupModel : Chooser {
  void choose() {
    config.copy = Copy::Bulk;
    pickName("copy", spell(config.copy));
    config.swap = pickFlag("swap", prefersTokensOnRows() ? wide == 1 : tall == 1);
    config.scaleValues = pickFlag("scale_values", !raggedSum() && hasNarrowResults(op) &&
                                                      canScaleValues(config, formats));
    if (issued())
      config.helpers = pickSize("helpers", (unpacks() ? 2 : 1) * kHelpingWarps);
    const auto [tallSide, wideSide] = issued()                     ? tileForTensorMemory()
                                      : fewTokens()                ? tileForFew()
                                      : packed() && narrowGroups() ? tileForNarrowGroups()
                                      : promotes()                 ? tileForPromotion()
                                                                   : tileForMany();
    pickTile(wide, wideSide);
    pickTile(tall, tallSide);
    config.tileK = pickSize("tile_k", depth());
    // Two teams with two instructions each leave the sums their registers.
    const int onRows = ceilDiv(config.tile[config.rowAxis()], kTeamRows);
    pickTeams(config.rowAxis(), issued() ? 1 : onRows == 4 ? 2 : onRows);
    pickTeams(1 - config.rowAxis(), 1);
    config.widthStep = pickSize("width_step", tokenAxis ? widthStep() : config.tile[wide]);
    config.cluster = pickSize(
        "cluster", pairsUp(config.tile[tall]) && (!issued() || canPair(config, formats)) ? 2 : 1);

    // Unpacking takes more registers.
    const bool small =
        !issued() && fewTokens() && config.teams[tall] == 1 && config.tile[wide] <= 32;
    config.blocksPerMultiprocessor = pickSize("blocks", !small ? 1 : packed() ? 2 : 3);
    pickWayOut();
    const int stages = pick("stages", std::clamp(stagesThatFit(), 2, 16));
    // If all blocks ask for all stages at once, none starts to unpack until most have arrived.
    if (regime == Regime::Sparse && packed())
      pick("ramp", std::min(stages, std::clamp(ceilDiv(k, 4 * config.tileK), 2, 3)));
    // They are read once. But the kernels for more tokens, with their few stages, lose 8% by it.
    pickFlag("evict_weights", fewTokens() && !sharesLines());

    pickFlag("shorten", raggedSum() ? !quantized() : endsEarly());
    evenOutBlocks();
    // Blocks that mostly write drift apart, so the result must not push out the operands that they
    // share. And whole rows of it at a time suit the memory best.
    pickFlag("evict_result", writesMost());
    if (writesMost())
      pick("band", 64);
    pickOrder(k >= kLongSum && !tokensOnRows() ? Split::Equal : Split::Even);
  }

  bool issued() const { return config.instruction->usesTensorMemory(); }
  /// Whether loaders unpack an operand.
  bool unpacks() const {
    return staging(0).unpacked == Moment::Copy || staging(1).unpacked == Moment::Copy;
  }
  /// Whether the features stay packed until they are in registers.
  bool packed() const { return staging(tall).unpacked == Moment::Fragment; }
  /// Whether a line of the cache holds the end of one short row of weights and the start of the
  /// next. It is then needed twice, a whole tile apart.
  bool sharesLines() const {
    return regime == Regime::Decode && formats[tall].contiguousK && staging(tall).bits() == 4 &&
           k / 2 % kSwizzleBytes != 0;
  }
  bool decodesNibbles() const { return fewTokens() && packed() && staging(tall).bits() == 4; }
  /// Whether half of the last of few, deep steps would only unpack zeros.
  bool endsEarly() const {
    const int64_t left = k % config.tileK;
    return decodesNibbles() && left > 0 && 2 * left <= config.tileK;
  }
  /// Loaders then keep the addresses of the rows, for which three teams leave no registers.
  bool gathers() const { return formats[0].gathered || formats[1].gathered; }
  bool tokensOnRows() const { return config.rowAxis() == wide; }
  bool prefersTokensOnRows() const {
    return !issued() && bits == 8 && tokenAxis && manyTokens() && !needsExchange(op) &&
           !gathers() && !needsFolding(*config.instruction, formats[tall]) &&
           (formats[tall].alike > 1 || (!formats[tall].scale && formats[wide].scale));
  }

  /// Whether bulk copies alone bring the operands, as they are, and take the result.
  bool plain() const {
    return allowsBulkStores(op) && !wideResult() && !isSeparate(op.getResult()) && !quantized() &&
           !gathers();
  }
  /// Whether the sums leave as f32.
  bool wideResult() const { return op.getAccumulate() || op.getType().getElementType().isF32(); }
  bool plainPrefill() const { return regime == Regime::Prefill && plain(); }
  /// Narrower tiles and one store buffer leave room for a fifth stage. That keeps more weights in
  /// flight, which pays for the further tiles if their sums are long.
  bool readsFarAhead() const {
    constexpr int kShortSum = 2048;
    return plainPrefill() && tokenAxis && op.getForm() != Form::Batched &&
           formats[tall].contiguousK && k > kShortSum;
  }
  /// Where a weight gradient's sums are short, writing it bounds the call.
  bool writesMost() const { return plainPrefill() && raggedSum(); }

  /// A pair of blocks halves the tokens' traffic, but with an odd count one has nothing to do.
  bool pairsUp(int side) const {
    const int many = readsTiles(op) ? 16 : 32;
    const int tiles = ceilDiv(extent[tall], side);
    return manyTokens() && (issued() || !staging(wide).byLanes) && (tiles % 2 == 0 || tiles > many);
  }

  /// The area that tiles of these sides cover, as far as it is known before the launch.
  double coveredArea(int tallSide, int wideSide) const {
    const auto along =
        double(llvm::alignTo(extent[tall], int64_t(tallSide) * (pairsUp(tallSide) ? 2 : 1)));
    return tokenAxis ? along : along * double(llvm::alignTo(extent[wide], wideSide));
  }

  /// Each half of a tile of pairs takes whole panels, if its columns are contiguous.
  int leastTall() const {
    return Fusion(op).productPart() == Part::Concatenated && !formats[1].contiguousK ? 128 : 64;
  }

  /// Contiguous tokens come in whole panels.
  int leastWide() const { return hasContiguousTokens(op) ? 64 : 16; }

  /// Tensor memory holds two tiles beside the scales. The registers hold one beside the sums that
  /// it is promoted to, the tiles that an epilogue reads, and what the loaders need.
  int countTensorColumns() const {
    const bool crowded = promotes() || readsTiles(op);
    if (config.helpers > kHelpingWarps)
      return crowded ? 64 : 128;
    if (bits == 4 && gathers())
      return 96;
    const bool exchanges = needsExchange(op) && !canPairInPlace(op);
    return crowded ? 128 : config.instruction->scaleBlock > 0 || exchanges ? 192 : 256;
  }

  Sides tileForTensorMemory() const {
    const int m = config.instruction->m, panel = kSwizzleBytes * 8 / bits;
    const int columns = countTensorColumns();
    const bool halvesArePanels = formats[tall].halved && !formats[tall].contiguousK && panel == m;
    const bool twoStrips = (tall == 1 && Fusion(op).leastColumns() > m) || halvesArePanels ||
                           (!fewTokens() && columns == 256 && tall == 1 && canPairInPlace(op));
    const int64_t wanted = !tokenAxis ? extent[wide] : fewTokens() ? 32 : manyTokens() ? 256 : 128;
    const int unit = !formats[wide].contiguousK ? panel : tokenAxis ? 32 : 64;
    return {twoStrips ? 2 * m : m, std::clamp(ceilDiv(wanted, unit), 1,
                                              std::max(1, columns / (twoStrips ? 2 : 1) / unit)) *
                                       unit};
  }

  Sides tileForFew() const {
    // Where unpacking bounds the call, small tiles keep all multiprocessors busy to the end.
    const bool masked = op.getCounts() && regime == Regime::Decode;
    // With long sums, loading the tokens for each small tile costs more than that.
    const bool longSums = regime == Regime::Decode && k > kLongSum && !staging(tall).folded;
    if (regime == Regime::Sparse || (packed() && !masked))
      return {packed() && (!formats[tall].contiguousK || longSums) ? 128 : leastTall(),
              leastWide()};
    return {fitted(tall, 128, leastTall()), std::max(32, leastWide())};
  }

  bool narrowGroups() const {
    return tokenAxis && regime == Regime::Prefill && rows <= kFewPrefillRows * groups;
  }

  /// Unpacking bounds the call, and a third team hides more of its latencies. Folded scales keep
  /// the loaders too busy for that.
  Sides tileForNarrowGroups() const {
    const bool three = !staging(tall).folded && formats[tall].contiguousK &&
                       extent[tall] >= 3 * kTeamRows && Fusion(op).leastColumns() == 1;
    return {three ? 3 * kTeamRows : fitted(tall, 128, leastTall()), 64};
  }

  /// Sums that are kept apart take as many registers again. While a team adds them up, two others
  /// keep the matrix units busier than one.
  Sides tileForPromotion() const {
    constexpr int kThreeTeams = 3 * kTeamRows;
    constexpr double kWorseFit = 1.08;
    const Sides usual(fitted(tall, 128, leastTall()), fitted(wide, 128, 64));
    if (tokensOnRows())
      return {usual.first, kThreeTeams};
    // What a team has unpacked serves both halves of a wide tile.
    if (staging(tall).folded)
      return {usual.first, fitted(wide, manyTokens() && !gathers() ? 256 : 128, 64)};
    if (narrowGroups())
      return {usual.first, 64};
    const bool three =
        bits == 8 && manyTokens() && allowsBulkStores(op) && !wideResult() && !gathers() &&
        coveredArea(kThreeTeams, usual.second) < kWorseFit * coveredArea(usual.first, usual.second);
    return three ? Sides(kThreeTeams, usual.second) : usual;
  }

  Sides tileForMany() const {
    // An epilogue that reads tiles stalls the products. More stages let the loads run on meanwhile.
    if (tokenAxis && manyTokens() && !packed() && readsTiles(op))
      return {fitted(tall, 128, leastTall()), 192};
    // What the loaders bring costs more than what comes in bulk, so it takes the short side.
    if (tokenAxis && staging(wide).byLanes)
      return {fitted(tall,
                     staging(tall).byLanes || (packed() && !(manyTokens() && canPairInPlace(op)))
                         ? 128
                         : 256,
                     leastTall()),
              128};
    if ((regime == Regime::Prefill || keepsPairs(op)) && !packed() && canPairInPlace(op))
      return {fitted(tall, 256, leastTall()), 128};
    if (readsFarAhead())
      return {fitted(tall, 128, leastTall()), 192};
    const Sides usual(fitted(tall, 128, leastTall()),
                      fitted(wide, packed() && !manyTokens() ? 128 : 256, 64));
    // Three teams can share a square tile, where it fits better. They have no registers left to
    // defer their stores, or for an epilogue that reads or addresses each element.
    constexpr int kSquare = 192;
    constexpr double kBetterFit = 0.985;
    const bool square =
        manyTokens() && plain() &&
        coveredArea(kSquare, kSquare) < kBetterFit * coveredArea(usual.first, usual.second);
    return square ? Sides(kSquare, kSquare) : usual;
  }

  /// Rows of 128 bytes, or more where reading packed features bounds the call.
  int depth() const {
    // A loader holds all scales of a step. But it gathers only whole lines.
    if (promotes() || (bits == 4 && (endsOnSteps(op) || !gathers())))
      return kPromotionDepth * (staging(tall).folded && staging(tall).bits() == 4 &&
                                        (fewTokens() || narrowGroups()) && k > kPromotionDepth
                                    ? 2
                                    : 1);
    const int usual = kSwizzleBytes * 8 / bits;
    if (manyTokens() || !packed())
      return usual;
    int deep = fewTokens() ? kSwizzleBytes * 8 / staging(tall).bits() : 2 * usual;
    while (deep > usual && deep / 2 >= k)
      deep /= 2;
    return deep;
  }

  /// Each width is a version of the K loop, and one that unpacks takes long to compile.
  int widthStep() const {
    if (tokensOnRows() || hasContiguousTokens(op))
      return kTeamRows;
    // Each part has a tensor map for each width, and a kernel's arguments hold only 30.
    if (Source(op, 0).concat && config.tile[wide] > 128)
      return 32;
    // Most of these groups have few rows, and a narrower instruction leaves more time to unpack.
    if (decodesNibbles() && config.tile[wide] == 16)
      return 8;
    return packed() && config.tile[wide] > 64 ? 32 : 16;
  }

  /// Idle blocks cost nothing where reading the weights bounds the call. And with tokens on wgmma's
  /// M, a narrow tile leaves whole teams idle.
  void evenOutBlocks() {
    if (!tokenAxis || tokensOnRows() || op.getForm() == Form::Batched)
      return;
    constexpr int kQuickToScan = 256;
    if (groups <= kQuickToScan)
      pick("rounds", manyTokens() ? 3 : readsFarAhead() ? 2 : 1);
    if (manyTokens())
      pick("last_parts", 4);
  }

  void pickWayOut() {
    if (!fewTokens() && config.tile[0] % kTeamRows == 0 && pairsInPlace(op, config) &&
        !values.get("exchange")) {
      config.storeBuffers = pick("store_buffers", 2);
      pickFlag("defer", manyTokens() && config.storeBuffers > 0 && keepsPairs(op) && !quantized() &&
                            !gathers() && hasRoomToDefer(config, promotes()));
      return;
    }
    // A third team's second buffer would cost a stage.
    const bool crowded = config.teams[tall] > 2 && !promotes();
    const int buffers = wideResult() ? 2 : crowded || readsFarAhead() ? 1 : writesMost() ? 4 : 2;
    config.storeBuffers = pick("store_buffers", allowsBulkStores(op) && !fewTokens() ? buffers : 0);
    pickFlag("defer", manyTokens() && config.storeBuffers > 0 && !quantized() && !wideResult() &&
                          !isSeparate(op.getResult()) && hasRoomToDefer(config, promotes()));
    // Beside loaders, the registers hold less of what an epilogue reads.
    const bool slim =
        config.tile[tall] > 128 || (readsTiles(op) && (issued() || (manyTokens() && gathers())));
    const int chunk = std::gcd(config.tile[wide], slim ? 16 : 32);
    config.exchange = pick("exchange", needsExchange(op) ? chunk : 0);
  }
};

} // namespace

NamedAttrList gg::grouped_mm::chooseForWarpGroups(const Chooser &chooser) {
  WarpGroupModel model{chooser};
  model.choose();
  return model.values;
}
