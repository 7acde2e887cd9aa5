//===- VerifyConfig.cpp - What the passes require of a configuration ------===//
//
// Users can pin any value, so everything that a later pass takes for granted is checked here.
//
//===----------------------------------------------------------------------===//

#include "gg/Dialect/GroupedMM/ConfigModel.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using llvm::isPowerOf2_32;

namespace {

struct Rule {
  bool holds;
  StringRef requirement;
};
using Rules = SmallVector<Rule>;

Rules cpuRules(const Config &config, int wide) {
  return {{config.tile[0] % 8 == 0 && config.tile[1] % 16 == 0 && config.tileK % 8 == 0,
           "tile_m and tile_k must be multiples of 8, and tile_n of 16"},
          {std::max({config.tile[0], config.tile[1], config.tileK}) <= 128,
           "tiles live on the stack, so no side may pass 128"},
          {config.widthStep % (wide == 0 ? 8 : 16) == 0,
           "width_step must be a multiple of 8 along M, or of 16 along N"}};
}

using Formats = std::array<OperandFormat, 2>;

Rules gpuRules(MatmulOp op, const Config &config, const Formats &formats, int wide) {
  const Target &target = *config.target;
  const bool warpGroups = config.instruction->kind == MatrixInstruction::Kind::Wgmma;
  const bool promotes = promotesSums(config, formats);
  // A warp group keeps one row of instructions apart at a time.
  const int strips =
      warpGroups ? std::max(1, config.tile[config.rowAxis()] / config.span(config.rowAxis())) : 1;
  const int sums =
      config.accumulatorRegisters() + (promotes ? config.accumulatorRegisters() / strips : 0);
  // A producer's team hands its registers over, but one instruction must fit an even share.
  const int registers = std::max(config.threads() * (config.accumulatorRegisters() / strips + 32),
                                 config.threads() * 32 + config.multiplyingThreads() * sums);
  return {{takesOperands(op, *config.instruction),
           "the instruction must take the operands' element type"},
          {!promotes || kPromotionDepth % config.tileK == 0,
           "FP8 sums and f32 scales need a tile_k that divides 128"},
          {warpGroups == (config.copy == Copy::Bulk), "wgmma and bulk copies go together"},
          {config.copy != Copy::Async || target.asyncCopies, "the target has no async copies"},
          {config.tile[0] % config.span(0) == 0 && config.tile[1] % config.span(1) == 0 &&
               config.widthStep %
                       (warpGroups ? config.span(wide) / config.teams[wide] : config.span(wide)) ==
                   0,
           "tile_m, tile_n and width_step must be multiples of what the teams' instructions span"},
          {config.tileK % config.depth() == 0, "tile_k must hold whole instructions"},
          {config.threads() <= 512, "a block may have 512 threads at most"},
          {sums <= 192, "a thread may hold 192 sums at most"},
          {config.blocksPerMultiprocessor * registers <=
               (target.backend == Backend::NVVM ? 1 << 16 : 1 << 17),
           "the blocks' sums must fit a multiprocessor's registers"},
          {config.sharedBytes(getStageBytes(config, formats), wide) <= target.blockSharedBytes,
           "the stages must fit the target's shared memory"}};
}

Rules exchangeRules(MatmulOp op, const Config &config, int wide) {
  if (config.exchange == 0)
    return {{!needsExchange(op), "an epilogue or a scatter needs an exchange"}};
  return {
      {isPowerOf2_32(config.exchange) && config.exchange >= std::max(16, config.span(wide)) &&
           config.tile[wide] % config.exchange == 0,
       "exchange must be a power of two that divides the tile's width, and at least 16 and what "
       "the teams' instructions span"},
      {isPowerOf2_32(config.tile[1 - wide] / config.teams[1 - wide]),
       "an exchange needs each team's share of the tile to be a power of two"},
      {config.storeBuffers == 0, "an exchange takes the place of store_buffers"}};
}

Rules bulkRules(MatmulOp op, const Config &config, const Formats &formats, int wide) {
  constexpr int kPanel = 64;
  const int width = config.tile[wide];
  const bool tokens = getTokenAxis(op).has_value();
  const int rows = config.rowAxis(), columns = 1 - rows;
  const Staging a = planStaging(config, formats[rows], rows);
  const bool packed = a.unpacked == Moment::Fragment,
             halved = Fusion(op).productPart() == Part::Concatenated;
  const int rowBytes = config.tileK * config.instruction->bits / 8;
  return {
      {allowsBulkLoads(op, *config.instruction),
       "bulk copies need 16-byte alignment, and a ragged dimension that is not the contiguous one"},
      {config.cluster == 1 || !planStaging(config, formats[wide], wide).byLanes,
       "blocks cannot share an operand that is gathered or unpacked, so cluster must be 1"},
      {!halved || formats[1].contiguousK || config.tile[1] % (2 * kPanel) == 0,
       "pairs of contiguous columns need a tile_n that is a multiple of 128"},
      {!config.shorten || (!packed && !promotesSums(config, formats)),
       "quantized operands cannot shorten their last step"},
      {config.storeBuffers == 0 || allowsBulkStores(op),
       "this result cannot be written by bulk copies, so store_buffers must be 0"},
      {columns == wide ? config.teams[columns] == 1
                       : config.tile[columns] % (config.teams[columns] * kPanel) == 0,
       "along wgmma's N, the tile's width takes one team, and its other side 64 for each"},
      {rows != wide || (!packed && config.exchange == 0),
       "packed weights and an exchange need the tile's width on wgmma's N"},
      {rowBytes == kSwizzleBytes || (llvm::is_contained({256, 512}, rowBytes) && !config.shorten &&
                                     (!packed || config.tileK * a.bits() / 8 <= kSwizzleBytes)),
       "tile_k must be 128 bytes; without shorten also 256 or 512, but 128 of packed weights at "
       "most"},
      {config.widthStep % 16 == 0, "width_step must be a multiple of 16"},
      {!config.defer ||
           (config.storeBuffers > 0 && !promotesSums(config, formats) &&
            config.teams[0] * config.teams[1] <= 2 && config.accumulatorRegisters() <= 128 &&
            config.blocksPerMultiprocessor == 1),
       "defer needs store_buffers, and the registers of one block with two teams and 128 sums at "
       "most"},
      {width % kPanel == 0 || (tokens && (width < kPanel || config.storeBuffers == 0)),
       "the tile's width must be a multiple of 64"}};
}

Rules laneCopyRules(const Config &config) {
  const int rowBytes = config.tileK * config.instruction->bits / 8;
  return {{llvm::all_of(ArrayRef{config.tile[0], config.tile[1], config.teams[0], config.teams[1]},
                        isPowerOf2_32) &&
               std::min(config.tile[0], config.tile[1]) >= 16,
           "tile sizes and teams must be powers of two, and tiles at least 16 wide"},
          {config.widthStep % 16 == 0, "width_step must be a multiple of 16"},
          {rowBytes == kSwizzleBytes || rowBytes == kSwizzleBytes / 2 ||
               (config.copy == Copy::Registers && llvm::is_contained({256, 512}, rowBytes)),
           "tile_k must be 64 or 128 bytes; copies through registers also take 256 or 512"},
          {config.copy == Copy::Async || config.stages <= 2,
           "copies through registers use 1 or 2 stages"},
          {config.cluster == 1 && config.storeBuffers == 0 && !config.defer,
           "clusters, store_buffers and defer need bulk copies"},
          {!config.evictWeights && !config.evictResult,
           "evict_weights and evict_result need bulk copies"}};
}

} // namespace

std::optional<StringRef> gg::grouped_mm::findBrokenRule(MatmulOp op, const Config &config) {
  if (config.warps > 0)
    return "the key \"warps\" means nothing for a matmul";
  const std::optional<int> tokenAxis = getTokenAxis(op);
  const int wide = tokenAxis.value_or(1);
  Rules rules = {
      {config.tile[wide] % config.widthStep == 0, "width_step must divide the tile"},
      {config.split == Split::Fixed || (tokenAxis && op.getForm() != Form::Batched),
       "only offsets along M or N allow a split other than \"fixed\""},
      {config.rounds == 1 || op.getForm() != Form::Batched, "only offsets allow several rounds"},
      {!endsOnSteps(op) || kPromotionDepth % config.tileK == 0,
       "blocks of 128 along a ragged K need a tile_k that divides 128"}};
  if (config.instruction) {
    const Formats formats = {Fusion(op).format(0), Fusion(op).format(1)};
    rules.append(gpuRules(op, config, formats, wide));
    rules.append(exchangeRules(op, config, wide));
    rules.append(config.copy == Copy::Bulk ? bulkRules(op, config, formats, wide)
                                           : laneCopyRules(config));
  } else {
    rules.append(cpuRules(config, wide));
  }
  for (const Rule &rule : rules)
    if (!rule.holds)
      return rule.requirement;
  return std::nullopt;
}
