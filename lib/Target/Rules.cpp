//===- Rules.cpp - What the passes require of a configuration -------------===//

#include "gg/Target/Rules.h"

#include "gg/Target/Registers.h"
#include "gg/Target/SharedMemory.h"
#include "gg/Target/TensorMemory.h"

using namespace mlir;
using namespace gg;
using llvm::isPowerOf2_32;

namespace {

constexpr int kMostSums = 192, kPanel = 64;
constexpr StringLiteral kSpanRule =
    "tile_m, tile_n and width_step must be multiples of what the teams' instructions span";
constexpr StringLiteral kSumsRule = "a thread may hold 192 sums at most";
constexpr StringLiteral kRegistersRule = "the blocks' sums must fit a multiprocessor's registers";
constexpr StringLiteral kDeferRule = "defer needs store_buffers, and the registers of one block "
                                     "with two teams and 128 sums at most";
constexpr StringLiteral kDepthRule =
    "tile_k must be 128, 256 or 512 bytes, but 128 of packed weights at most";

Broken checkCpu(const Config &config) {
  constexpr int kMostElements = 1 << 20;
  const auto [rows, columns] = config.tile;
  return findBroken(
      {{rows % 8 == 0 && columns % 16 == 0 && config.tileK % 8 == 0,
        "tile_m and tile_k must be multiples of 8, and tile_n of 16"},
       {std::max(rows * columns, std::max(rows, columns) * config.tileK) <= kMostElements,
        "no tile may have more than 2^20 elements"}});
}

Broken checkFeatures(const Config &config) {
  const Target &target = *config.target;
  const bool bulk = config.copy == Copy::Bulk;
  return findBroken(
      {{config.instruction->isAsynchronous() == bulk,
        "wgmma and tcgen05 go together with bulk copies"},
       {config.copy != Copy::Async || target.asyncCopies, "the target has no async copies"},
       {!bulk || target.bulkCopies, "the target has no bulk copies"},
       {!config.hasRoles() || target.warpRoles, "the target's warps cannot take roles"},
       {bulk || (config.cluster == 1 && config.storeBuffers == 0 && !config.defer),
        "clusters, store_buffers and defer need bulk copies"},
       {config.ramp == 0 || (bulk && config.ramp <= config.stages),
        "ramp needs bulk copies, and at least as many stages"},
       {config.helpers == kHelpingWarps ||
            (config.helpers == 2 * kHelpingWarps && config.instruction->usesTensorMemory()),
        "helpers must be 4, or 8 beside tcgen05"},
       {config.cluster == 1 || target.clusters, "the target has no clusters"},
       {bulk || (!config.evictWeights && !config.evictResult),
        "evict_weights and evict_result need bulk copies"}});
}

Broken checkSizes(const Config &config) {
  const int rowBytes = config.tileK * config.instruction->bits / 8;
  const bool bulk = config.copy == Copy::Bulk, deep = llvm::is_contained({256, 512}, rowBytes);
  return findBroken(
      {{config.tileK % config.depth() == 0, "tile_k must hold whole instructions"},
       {config.multiplyingThreads() <= 512, "the teams may have 512 threads at most"},
       {fitsRegisters(config, false), kRegistersRule},
       {config.widthStep % 16 == 0 ||
            (config.widthStep == 8 && config.instruction->takesFragments() && config.cluster == 1 &&
             config.storeBuffers == 0 && config.tile[1 - config.rowAxis()] <= 32),
        "width_step must be a multiple of 16, or 8 for a wgmma of 32 columns at most with no "
        "cluster and no store_buffers"},
       {!bulk || rowBytes == kSwizzleBytes || deep ||
            (config.instruction->bits == 4 && rowBytes == kSwizzleBytes / 2),
        kDepthRule},
       {bulk || rowBytes == kSwizzleBytes || rowBytes == kSwizzleBytes / 2 ||
            (config.copy == Copy::Registers && deep),
        "tile_k must be 64 or 128 bytes; copies through registers also take 256 or 512"},
       {config.copy != Copy::Registers || config.stages <= 2,
        "copies through registers use 1 or 2 stages"},
       {config.copy != Copy::Async || !config.target->directLoads || config.stages == 2,
        "direct loads use 2 stages"},
       {config.exchange == 0 || config.storeBuffers == 0,
        "an exchange takes the place of store_buffers"},
       {!config.defer || (config.storeBuffers > 0 && hasRoomToDefer(config, false)), kDeferRule}});
}

Broken checkTensorMemory(const Config &config, int wide, const Formats &formats) {
  const int columns = 1 - config.rowAxis(), bits = config.instruction->bits;
  auto fillsPanels = [&](int axis) {
    const OperandFormat &format = formats[axis];
    const int line = format.contiguousK
                         ? config.tileK
                         : config.staged(axis, config.cluster) / (format.halved ? 2 : 1);
    return line * bits / 8 % kSwizzleBytes == 0 || (format.contiguousK && !format.gathered);
  };
  return findBroken(
      {{config.countTeams() == 1 && columns == wide && config.blocksPerMultiprocessor == 1,
        "tcgen05 takes one team and one block, with the tile's width on its N"},
       {TensorMemoryPlan(config, config.tileK).countColumns() <= kTensorColumns,
        "two sets of sums, and a step's scales, must fit the 512 columns of tensor memory"},
       {fillsPanels(0) && fillsPanels(1), "tcgen05 needs its operands in lines of 128 bytes"},
       {config.cluster == 1 || canPair(config, formats),
        "a pair needs a width that it can halve: into whole lines of 128 bytes, if it is "
        "contiguous"}});
}

Broken checkWidth(const Config &config, int wide) {
  const bool async = config.instruction->isAsynchronous();
  const int width = config.tile[wide], columns = 1 - config.rowAxis();
  return findBroken(
      {{config.widthStep % (config.span(wide) / (async ? config.teams[wide] : 1)) == 0, kSpanRule},
       {config.exchange == 0 ||
            (isPowerOf2_32(config.exchange) && config.exchange >= std::max(16, config.span(wide)) &&
             width % config.exchange == 0),
        "exchange must be a power of two that divides the tile's width, and at least 16 and what "
        "the teams' instructions span"},
       {config.exchange == 0 || isPowerOf2_32(config.tile[1 - wide] / config.teams[1 - wide]),
        "an exchange needs each team's share of the tile to be a power of two"},
       {!async || (columns == wide ? config.teams[columns] == 1
                                   : config.tile[columns] % (config.teams[columns] * kPanel) == 0),
        "along wgmma's N, the tile's width takes one team, and its other side 64 for each"},
       {config.storeBuffers == 0 || width % kPanel == 0 || width < kPanel,
        "the tile's width must be a multiple of 64"}});
}

} // namespace

Broken gg::findBroken(ArrayRef<Requirement> requirements) {
  for (const Requirement &requirement : requirements)
    if (!requirement.holds)
      return requirement.text;
  return std::nullopt;
}

Broken gg::findBrokenRule(const TeamLayout &layout) {
  const auto [rows, columns] = layout.tile;
  return findBroken({{rows % layout.span(0) == 0 && columns % layout.span(1) == 0, kSpanRule},
                     {countSums(layout, false) <= kMostSums, kSumsRule},
                     {layout.instruction->isAsynchronous() ||
                          (isPowerOf2_32(rows) && isPowerOf2_32(columns) &&
                           isPowerOf2_32(layout.countTeams()) && std::min(rows, columns) >= 16),
                      "tile sizes and teams must be powers of two, and tiles at least 16 wide"}});
}

Broken gg::findBrokenRule(const Config &config) {
  if (!config.instruction)
    return checkCpu(config);
  if (const Broken broken = checkFeatures(config))
    return broken;
  if (const Broken broken = findBrokenRule(static_cast<const TeamLayout &>(config)))
    return broken;
  return checkSizes(config);
}

Broken gg::findBrokenRule(const Config &config, int wide) {
  if (config.tile[wide] % config.widthStep != 0)
    return "width_step must divide the tile";
  if (const Broken broken = findBrokenRule(config))
    return broken;
  if (config.instruction)
    return checkWidth(config, wide);
  return findBroken({{config.widthStep % (wide == 0 ? 8 : 16) == 0,
                      "width_step must be a multiple of 8 along M, or of 16 along N"}});
}

Broken gg::findBrokenRule(const Config &config, int wide, const Formats &formats) {
  if (const Broken broken = findBrokenRule(config, wide))
    return broken;
  if (const Broken broken = config.instruction->usesTensorMemory()
                                ? checkTensorMemory(config, wide, formats)
                                : Broken())
    return broken;
  const bool promotes = promotesSums(config, formats), async = config.instruction->isAsynchronous();
  const int rows = config.rowAxis();
  const Staging a = planStaging(config, formats[rows], rows);
  const bool packed = a.unpacked == Moment::Fragment;
  return findBroken(
      {{!config.scaleValues || canScaleValues(config, formats),
        "scale_values needs packed weights with f32 scales of 128 k, beside bf16"},
       {config.instruction->bits != 8 || !needsFolding(*config.instruction, formats[1 - rows]),
        "FP4 must lie on the M of an instruction for FP8"},
       {config.instruction->bits != 16 ||
            ((!exceedsItsType(formats[rows]) || a.folded) && !exceedsItsType(formats[1 - rows])),
        "scaled values that f16 may not hold need TF32, or else to stay packed on wgmma's M"},
       {!(promotes || config.scaleValues) || kPromotionDepth % config.tileK == 0 || a.folded,
        "FP8 sums and f32 scales need a tile_k that divides 128"},
       {countSums(config, promotes) <= kMostSums, kSumsRule},
       {fitsRegisters(config, promotes), kRegistersRule},
       {countSharedBytes(config, formats, wide) <= config.target->blockSharedBytes,
        "the stages must fit the target's shared memory"},
       {!config.alternate || canAlternate(config, formats),
        "alternate needs direct loads of plain operands, 8 teams, and two instructions in a step"},
       {config.cluster == 1 || config.instruction->usesTensorMemory() ||
            !planStaging(config, formats[wide], wide).byLanes,
        "blocks cannot share an operand that is gathered or unpacked, so cluster must be 1"},
       {!formats[rows].dealt && (!formats[1 - rows].dealt || sharesUnit(config, formats)),
        "codes that are dealt must meet FP4 on the M of an instruction for FP8"},
       {!async || !config.shorten || packed ||
            (!promotes && config.tileK * config.instruction->bits <= 8 * kSwizzleBytes),
        "shorten needs packed weights, or else a tile_k of 128 bytes and no sums kept apart"},
       {!async || rows != wide || (!packed && config.exchange == 0),
        "packed weights and an exchange need the tile's width on wgmma's N"},
       {!packed || config.tileK * a.bits() / 8 <= kSwizzleBytes, kDepthRule},
       {!packed || formats[rows].contiguousK || isPowerOf2_32(config.tile[rows]),
        "packed weights whose K is not contiguous need a power of two of features"},
       {!config.defer || hasRoomToDefer(config, promotes), kDeferRule}});
}
