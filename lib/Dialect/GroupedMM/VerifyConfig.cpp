//===- VerifyConfig.cpp - Whether a configuration suits a matmul ----------===//
//
// The rules that need no matmul are in lib/Target/Rules.cpp.
//
//===----------------------------------------------------------------------===//

#include "gg/Dialect/GroupedMM/ConfigModel.h"
#include "gg/Target/Rules.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

/// Whether bulk copies bring an operand of two parts, and none of them lies across the seam.
static bool suitsSeam(const Fusion &fusion, const Config &config, int operand) {
  tensor::ConcatOp op = fusion.sources[operand].concat;
  if (!op)
    return true;
  const int64_t dim = int64_t(op.getDim());
  const int64_t seam = cast<ShapedType>(op.getInputs()[0].getType()).getDimSize(dim);
  const bool alongK = dim == op.getType().getRank() - 1 - operand;
  return config.hasRoles() && !planStaging(config, fusion.format(operand), operand).byLanes &&
         (alongK ? seam % config.tileK == 0 : fusion.productPart() == Part::Concatenated);
}

static Broken checkForGpu(MatmulOp op, const Config &config, int wide) {
  constexpr int kPanel = 64;
  const Fusion fusion(op);
  const Formats formats = {fusion.format(0), fusion.format(1)};
  const bool bulk = config.copy == Copy::Bulk;
  if (!takesOperands(op, *config.instruction))
    return "the instruction must take the operands' element type";
  if (const Broken broken = gg::findBrokenRule(config, wide, formats))
    return broken;
  const bool pairs = config.storeBuffers > 0 && pairsInPlace(op, config);
  return findBroken(
      {{config.exchange > 0 || !needsExchange(op) || pairs,
        "an epilogue or a scatter needs an exchange"},
       {!pairs || !config.defer || keepsPairs(op),
        "beside pairs, only a last result of both halves can be deferred"},
       {!bulk || allowsBulkLoads(op, *config.instruction),
        "bulk copies need 16-byte alignment, and take a ragged dimension that is contiguous only "
        "in a plain product"},
       {!bulk || !hasContiguousTokens(op) || config.widthStep % kPanel == 0,
        "contiguous tokens need a width_step that is a multiple of 64"},
       {!bulk || fusion.productPart() != Part::Concatenated || formats[1].contiguousK ||
            config.tile[1] % (2 * kPanel) == 0,
        "pairs of contiguous columns need a tile_n that is a multiple of 128"},
       {config.storeBuffers == 0 || allowsBulkStores(op) || pairs,
        "this result cannot be written by bulk copies, so store_buffers must be 0"},
       {config.storeBuffers == 0 ||
            llvm::isPowerOf2_32(config.storeBox()[isColumnMajor(op.getResult()) ? 0 : 1]),
        "store_buffers need a power of two along the result's contiguous dimension"},
       {!op.getType().getElementType().isF32() || pairs ||
            (config.storeBuffers % 2 == 0 && !config.defer),
        "a result of f32 takes two store_buffers for each box, and cannot be deferred"},
       {!bulk || config.tile[wide] % kPanel == 0 || getTokenAxis(op),
        "the tile's width must be a multiple of 64"}});
}

std::optional<StringRef> gg::grouped_mm::findBrokenRule(MatmulOp op, const Config &config) {
  const std::optional<int> tokenAxis = getTokenAxis(op);
  const int wide = tokenAxis.value_or(1);
  if (const Broken broken = findBroken(
          {{config.split == Split::Fixed || (tokenAxis && op.getForm() != Form::Batched),
            "only offsets along M or N allow a split other than \"fixed\""},
           {config.rounds == 1 || op.getForm() != Form::Batched,
            "only offsets allow several rounds"},
           {!endsOnSteps(op) || kPromotionDepth % config.tileK == 0,
            "blocks of 128 along a ragged K need a tile_k that divides 128"},
           {config.instruction || !Fusion(op).format(0).dealt,
            "the CPU takes no codes that are dealt"},
           {suitsSeam(Fusion(op), config, 0) && suitsSeam(Fusion(op), config, 1),
            "an operand of two parts needs bulk copies that end at the seam"},
           {config.tile[1] % Fusion(op).leastColumns() == 0,
            "a tile must hold whole blocks of a result that is quantized, and 32 columns of it"}}))
    return broken;
  return config.instruction ? checkForGpu(op, config, wide) : gg::findBrokenRule(config, wide);
}
