//===- ConfigModel.cpp - Choosing a configuration for a matmul ------------===//
//
// No choice here may change the order of a sum with the number of rows: a row has the same bits in
// every batch. So the instruction depends on the types and the layouts alone, and so does the depth
// of a K step whose sums are kept apart.
//
//===----------------------------------------------------------------------===//

#include "gg/Dialect/GroupedMM/ConfigModel.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using Kind = MatrixInstruction::Kind;

namespace {

/// What bounds a call, by the rows in its average group.
enum class Regime {
  Sparse,   ///< Most groups are empty: there may be fewer tiles than multiprocessors.
  Decode,   ///< Reading the weights.
  Prefill,  ///< Reading the weights, with enough rows to keep the matrix units busy.
  Training, ///< Multiplying.
};

Regime classify(int64_t rows, int64_t groups) {
  if (rows <= groups / 4)
    return Regime::Sparse;
  if (rows <= 12 * groups)
    return Regime::Decode;
  return rows <= 96 * groups ? Regime::Prefill : Regime::Training;
}

int ceilDiv(int64_t a, int64_t b) { return int(llvm::divideCeilSigned(a, b)); }

/// Makes the choices in order. Each sees the earlier ones, pinned or made.
class Chooser {
public:
  Chooser(MatmulOp op, const Target &target)
      : op(op), target(target), builder(op.getContext()), values(op.getConfigAttr()),
        tokenAxis(getTokenAxis(op)), wide(tokenAxis.value_or(1)), tall(1 - wide),
        formats{Fusion(op).format(0), Fusion(op).format(1)} {
    constexpr int64_t kTypicalExtent = 4096, kTypicalGroups = 32, kTypicalRows = 1024;
    auto orElse = [](int64_t size, int64_t guess) {
      return ShapedType::isDynamic(size) ? guess : size;
    };
    const Extents known = op.getExtents();
    groups = std::max<int64_t>(1, orElse(known.groups, kTypicalGroups));
    extent = {orElse(known.m, kTypicalExtent), orElse(known.n, kTypicalExtent)};
    k = orElse(known.k, kTypicalExtent);
    rows = int64_t(op.getExpectedRows().value_or(kTypicalRows * groups));
    if (!ShapedType::isDynamic(op.getRaggedExtent()))
      rows = op.getRaggedExtent() * (op.getForm() == Form::Batched ? groups : 1);
    regime = classify(rows, groups);
  }

  DictionaryAttr choose() {
    values.set("target", builder.getStringAttr(target.name));
    if (target.instructions.empty())
      chooseForCpu();
    else if (chooseInstruction().kind == Kind::Wgmma)
      chooseForWarpGroups();
    else
      chooseForWarps();
    return values.getDictionary(op.getContext());
  }

private:
  /// A pinned value that is out of range is reported later, by Config::parse.
  int pick(StringRef key, int value) {
    if (!values.get(key))
      values.set(key, builder.getI64IntegerAttr(value));
    auto pinned = dyn_cast<IntegerAttr>(values.get(key));
    return pinned ? int(pinned.getValue().getLimitedValue(1024)) : value;
  }
  int pickSize(StringRef key, int value) { return std::max(1, pick(key, value)); }
  bool pickFlag(StringRef key, bool value) {
    if (!values.get(key))
      values.set(key, builder.getBoolAttr(value));
    return values.get(key) == builder.getBoolAttr(true);
  }
  StringRef pickName(StringRef key, StringRef value) {
    if (!values.get(key))
      values.set(key, builder.getStringAttr(value));
    auto pinned = dyn_cast<StringAttr>(values.get(key));
    return pinned ? pinned.getValue() : value;
  }
  void pickTile(int axis, int size) {
    config.tile[axis] = pickSize(axis == 0 ? "tile_m" : "tile_n", size);
  }
  void pickTeams(int axis, int count) {
    config.teams[axis] = pickSize(axis == 0 ? "teams_m" : "teams_n", count);
  }

  bool fewTokens() const { return tokenAxis && regime <= Regime::Decode; }
  /// Also true without a token axis. Most tiles are full, and multiplying bounds the call.
  bool manyTokens() const { return !tokenAxis || regime == Regime::Training; }
  bool raggedSum() const { return op.getForm() == Form::RaggedK; }

  /// `size`, halved while that still covers an axis that is not ragged.
  int fitted(int axis, int size, int least) const {
    while (axis != tokenAxis && size / 2 >= std::max<int64_t>(least, extent[axis]))
      size /= 2;
    return size;
  }

  /// As many stages as fit beside everything else.
  int stagesThatFit() {
    constexpr int kReservedBytes = 1024;
    const int blocks = config.blocksPerMultiprocessor;
    const int reserved = target.backend == Backend::NVVM ? kReservedBytes : 0;
    const int budget =
        std::min(target.blockSharedBytes, target.multiprocessorSharedBytes / blocks - reserved);
    Config empty = config;
    empty.stages = 0;
    if (config.copy != Copy::Bulk)
      empty.exchange = 0;
    return (budget - empty.sharedBytes(0, wide)) / std::max(1, stageBytes());
  }

  int stageBytes() const { return getStageBytes(config, formats); }
  bool quantized() const { return formats[0].narrow() || formats[1].narrow(); }
  bool promotes() const { return promotesSums(config, formats); }
  Staging staging(int axis) const { return planStaging(config, formats[axis], axis); }

  /// The narrowest that takes the operands, and among those the target's best.
  const MatrixInstruction &chooseInstruction() {
    const MatrixInstruction *best = nullptr;
    for (const MatrixInstruction *offered : target.instructions)
      if (takesOperands(op, *offered) && (!best || offered->bits < best->bits) &&
          (offered->kind != Kind::Wgmma || allowsBulkLoads(op, *offered)))
        best = offered;
    const MatrixInstruction *pinned = findInstruction(pickName("instruction", best->name));
    config.instruction = pinned ? pinned : best;
    bits = config.instruction->bits;
    return *config.instruction;
  }

  void chooseOrder(Split split) {
    pick("band", 8);
    // Round-robin leaves blocks unevenly loaded when the length of a tile's sum varies.
    const bool unevenTiles = raggedSum() && regime == Regime::Training && config.instruction;
    pick("rounds", unevenTiles ? 8 : 1);
    pickName("split", spell(op.getForm() == Form::Batched || !tokenAxis ? Split::Fixed : split));
  }

  void chooseForCpu() {
    pickTile(wide, fewTokens() ? 16 : 64);
    pickTile(tall, fitted(tall, 64, 16));
    pick("tile_k", 64);
    pick("width_step", !tokenAxis ? config.tile[wide] : fewTokens() && wide == 0 ? 8 : 16);
    pickFlag("shorten", true);
    chooseOrder(Split::Fixed);
  }

  /// A pair of blocks halves the tokens' traffic, but with an odd count one has nothing to do.
  bool pairsUp(int side) const {
    constexpr int kManyTiles = 32;
    const int tiles = ceilDiv(extent[tall], side);
    return manyTokens() && !staging(wide).byLanes && (tiles % 2 == 0 || tiles > kManyTiles);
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

  /// Rows of 128 bytes; for weights that stay packed, of the tokens unless there are few.
  int chooseWarpGroupDepth() const {
    if (promotes())
      return kPromotionDepth;
    const int usual = kSwizzleBytes * 8 / bits;
    if (!fewTokens() || staging(tall).unpacked != Moment::Fragment)
      return usual;
    constexpr double kMostWaste = 1.03;
    int depth = kSwizzleBytes * 8 / staging(tall).bits();
    while (depth > usual && double(llvm::alignTo(k, depth)) > kMostWaste * double(k))
      depth /= 2;
    return depth;
  }

  /// The tall side and the wide one.
  std::pair<int, int> chooseWarpGroupTile() const {
    if (fewTokens() && regime == Regime::Sparse)
      return {leastTall(), 16};
    const int side = fitted(tall, 128, leastTall());
    if (fewTokens())
      return {side, 32};
    // Sums that are kept apart take as many registers again.
    if (promotes())
      return {side, bits == 8 && tokenAxis ? 192 : fitted(wide, 128, 64)};
    const std::pair usual(side, fitted(wide, 256, 64));
    // Three teams can share a square tile. They are a little slower, unless it fits better,
    // and have no registers left for an epilogue that reads or addresses each element.
    constexpr int kSquare = 192;
    constexpr double kBetterFit = 0.985;
    const bool square =
        manyTokens() && allowsBulkStores(op) && !op.getAccumulate() && !formats[tall].narrow() &&
        !formats[wide].narrow() &&
        coveredArea(kSquare, kSquare) < kBetterFit * coveredArea(usual.first, usual.second);
    return square ? std::pair(kSquare, kSquare) : usual;
  }

  /// Features lie on the instruction's M and tokens on its N, which steps by 8.
  void chooseForWarpGroups() {
    constexpr int kTeamRows = 64, kLongSum = 4096;
    config.swap = pickFlag("swap", tall == 1);
    config.copy = Copy::Bulk;
    pickName("copy", spell(config.copy));
    const auto [tallSide, wideSide] = chooseWarpGroupTile();
    pickTile(wide, wideSide);
    pickTile(tall, tallSide);
    config.tileK = pickSize("tile_k", chooseWarpGroupDepth());
    pickTeams(tall, ceilDiv(config.tile[tall], kTeamRows));
    pickTeams(wide, 1);
    pick("cluster", pairsUp(config.tile[tall]) ? 2 : 1);

    const bool small = fewTokens() && config.teams[tall] == 1 && config.tile[wide] <= 32;
    config.blocksPerMultiprocessor = pickSize("blocks", small ? 3 : 1);
    // A third team's second buffer would cost a stage.
    const int buffers = config.teams[tall] > 2 || promotes() ? 1 : 2;
    config.storeBuffers = pick("store_buffers", allowsBulkStores(op) && !fewTokens() ? buffers : 0);
    // Masked rows cannot leave in bulk, and a thread's own sums are no neighbours in the result.
    const bool scattered = op.getCounts() && !fewTokens() && !values.get("stages");
    const int rows = std::min(config.tile[wide], config.tile[tall] > 128 ? 16 : 32);
    config.exchange = pick("exchange", needsExchange(op) || scattered ? rows : 0);
    pick("stages", std::clamp(stagesThatFit(), 2, 16));

    pick("width_step", tokenAxis ? 16 : config.tile[wide]);
    pickFlag("shorten", raggedSum() && !formats[0].narrow() && !formats[1].narrow());
    chooseOrder(k >= kLongSum ? Split::Equal : Split::Even);
  }

  void chooseForWarps() {
    // A lane's neighbouring registers should be neighbours in the result, for wide stores.
    const bool runsAlongRows = config.instruction->d.registerBits.front().row != 0;
    config.swap = pickFlag("swap", runsAlongRows != isColumnMajor(op.getResult()));
    config.copy = target.asyncCopies ? Copy::Async : Copy::Registers;
    const bool async = pickName("copy", spell(config.copy)) == spell(Copy::Async);
    async ? chooseForAsyncCopies() : chooseForRegisterCopies();
    pick("cluster", 1);
    pick("store_buffers", 0);
    pick("exchange", needsExchange(op) ? std::max(16, config.span(wide)) : 0);
    pickFlag("shorten", false);
    chooseOrder(Split::Even);
  }

  /// Several blocks share a multiprocessor, so that one multiplies while another starts or stores.
  void chooseForAsyncCopies() {
    pickTile(wide, fewTokens() ? std::max(16, config.span(wide))
                               : fitted(wide, manyTokens() ? 128 : 64, 64));
    pickTile(tall, fewTokens() ? 64 : fitted(tall, 128, 64));
    // Quantized operands leave a warp half the room for sums, so one block has twice the warps.
    const bool crowded = quantized();
    pickTeams(wide, ceilDiv(config.tile[wide], crowded ? 32 : 64));
    const int teams = crowded ? std::clamp(8 / config.teams[wide], 1, 4)
                      : bits == 16 && config.teams[wide] > 1 ? 2
                                                             : 4;
    pickTeams(tall, std::min(teams, ceilDiv(config.tile[tall], std::max(16, config.span(tall)))));
    config.blocksPerMultiprocessor = pickSize("blocks", fewTokens() ? 3 : crowded ? 1 : 2);

    // Where k is contiguous, whole cache lines are worth more than a third stage.
    const bool alongK = !isColumnMajor(op.getLhs()) || isColumnMajor(op.getRhs());
    config.tileK = kSwizzleBytes * 8 / bits;
    const bool halve =
        (stagesThatFit() < (alongK ? 2 : 3) && !crowded) || config.instruction->kind == Kind::Fma;
    config.tileK = pickSize("tile_k", halve ? config.tileK / 2 : config.tileK);
    pick("stages", std::clamp(stagesThatFit(), 2, 5));

    const int step = std::max({16, config.span(wide), config.tile[wide] / (bits <= 16 ? 4 : 2)});
    pick("width_step", tokenAxis ? step : config.tile[wide]);
  }

  /// Registers hold the step that is on its way, so shared memory may go to one deep stage.
  void chooseForRegisterCopies() {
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
    else if (fewTokens() && !promotes())
      while (config.tileK < std::min<int64_t>(k, 256) &&
             config.tileK * bits / 8 < (regime == Regime::Sparse ? 512 : 256))
        config.tileK *= 2;
    config.tileK = pickSize("tile_k", config.tileK);
    const int wanted = fewTokens() ? 4 : !manyTokens() ? 3 : wideWaves ? 1 : 2;
    config.blocksPerMultiprocessor =
        pickSize("blocks", std::clamp(target.multiprocessorSharedBytes / stageBytes(), 1, wanted));
    pick("stages", std::clamp(stagesThatFit(), 1, 2));

    const int step = std::max({16, config.span(wide), config.tile[wide] / (bits <= 16 ? 8 : 2)});
    pick("width_step", tokenAxis ? step : config.tile[wide]);
  }

  /// How many square tiles of this side a typical call has.
  int64_t countTiles(int side) const {
    const int64_t width = tokenAxis ? rows / groups : extent[wide];
    return groups * ceilDiv(width, side) * ceilDiv(extent[tall], side);
  }

  mutable MatmulOp op;
  const Target &target;
  Builder builder;
  NamedAttrList values;
  /// The choices so far.
  Config config;

  const std::optional<int> tokenAxis;
  /// The token axis (N where there is none), and the other one.
  const int wide, tall;
  const std::array<OperandFormat, 2> formats;
  /// Of the instruction's elements.
  int bits = 0;
  std::array<int64_t, 2> extent = {};
  int64_t groups = 0, k = 0, rows = 0;
  Regime regime = Regime::Training;
};

} // namespace

int64_t gg::grouped_mm::roundRows(int64_t rows, int64_t groups) {
  groups = std::clamp<int64_t>(groups, 1, kMaxGroups);
  const int64_t typical[] = {groups / 8, 4 * groups, 64 * groups, 1024 * groups};
  return typical[int(classify(rows, groups))];
}

FailureOr<Config> gg::grouped_mm::selectConfig(MatmulOp op, const Target *target) {
  if (Attribute recorded = op.getConfig() ? op.getConfig()->get("target") : Attribute()) {
    auto name = dyn_cast<StringAttr>(recorded);
    const Target *found = name ? findTarget(name) : nullptr;
    if (!found)
      return op.emitError(describeUnknownTarget(name ? name.getValue() : ""));
    if (target && target != found)
      return op.emitError() << "config was made for " << found->name << ", not " << target->name;
    target = found;
  }
  const DictionaryAttr values = Chooser(op, target ? *target : *findTarget("cpu")).choose();
  FailureOr<Config> config = Config::parse(values, op.getLoc());
  if (failed(config) || failed(verifyConfig(op, *config)))
    return failure();
  op.setConfigAttr(values);
  return config;
}
