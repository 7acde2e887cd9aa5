//===- Formats.cpp - What each quantized format stores --------------------===//

#include "Formats.h"

#include "gg/Dialect/GroupedMM/RowOps.h"

using namespace gg;
using namespace gg::calls;
using llvm::ArrayRef;
using llvm::divideCeilSigned;

namespace {

// The scales of one K step of fp8_1x128 are neighbours. The last two are recipes of PyTorch's.
constexpr GgFormatInfo kFormats[] = {{"fp8_row", GG_E4M3, GG_F32, 1, 0, 0, 0, 1},
                                     {"fp8_1x128", GG_E4M3, GG_F32, 1, 128, 0, 1, 1},
                                     {"fp8_128x128", GG_E4M3, GG_F32, 128, 128, 0, 0, 1},
                                     {"mxfp8", GG_E4M3, GG_E8M0, 1, 32, 0, 0, 1},
                                     {"mxfp4", GG_E2M1_PAIR, GG_E8M0, 1, 32, 0, 0, 1},
                                     {"nvfp4", GG_E2M1_PAIR, GG_E4M3, 1, 16, 0, 0, 1},
                                     {"fp8_tensor", GG_E4M3, GG_F32, 0, 0, 0, 0, 0},
                                     {"fp8_group_row", GG_E4M3, GG_F32, 1, 0, 1, 0, 0}};

Shape tilesOf(const Format &format, ArrayRef<int64_t> leading, int64_t rows, int64_t k) {
  using grouped_mm::kSwizzledBlocks, grouped_mm::kSwizzledRows;
  Shape shape(leading);
  shape.append({divideCeilSigned(rows, kSwizzledRows),
                divideCeilSigned(k, kSwizzledBlocks * format.blockK),
                int64_t(kSwizzledRows) * kSwizzledBlocks});
  return shape;
}

} // namespace

ArrayRef<GgFormatInfo> gg::allFormats() { return kFormats; }

std::optional<Format> Format::find(Planner &planner, const GgFormat &given) {
  const llvm::StringRef name = given.name ? given.name : "";
  const auto *found =
      llvm::find_if(kFormats, [&](const GgFormatInfo &one) { return one.name == name; });
  if (found == std::end(kFormats))
    planner.fail("there is no format '" + name + "'");
  else if (given.swizzled && found->scaleType == GG_F32)
    planner.fail("the scales of " + name + " cannot be swizzled");
  else
    return Format{*found, given.swizzled != 0};
  return std::nullopt;
}

Shape Format::scaleShape(ArrayRef<int64_t> leading, int64_t rows, int64_t k) const {
  if (swizzled) {
    uint64_t count = 1;
    for (const int64_t size : tilesOf(*this, leading, rows, k))
      count = llvm::SaturatingMultiply(count, uint64_t(size));
    return {int64_t(std::min<uint64_t>(count, INT64_MAX))};
  }
  Shape shape(leading);
  for (auto [size, side] : {std::pair(rows, blockRows), {k, blockK}})
    if (side)
      shape.push_back(divideCeilSigned(size, side));
  return shape;
}

Tensor Format::asArray(Tensor scale, ArrayRef<int64_t> leading, int64_t rows, int64_t k) const {
  if (!swizzled) {
    for (const int side : {blockRows, blockK})
      scale = side ? scale : scale.unsqueezed(scale.rank());
    return scale;
  }
  scale.shape = tilesOf(*this, leading, rows, k);
  scale.strides.assign(scale.shape.size(), 1);
  for (int dim = scale.rank() - 1; dim > 0; --dim)
    scale.strides[dim - 1] = scale.strides[dim] * std::max<int64_t>(scale.shape[dim], 1);
  return scale;
}

std::string Format::scaleDims(char rows, char k) const {
  return std::string{blockRows ? rows : '_', blockK ? k : '_'} + (swizzled ? "_" : "");
}

Tensor calls::reinterpret(Tensor tensor, int32_t wanted) {
  if (tensor.type == GG_BYTE && (wanted == GG_E8M0 || wanted == GG_E2M1_PAIR))
    tensor.type = GgType(wanted);
  return tensor.type == wanted || (tensor.type == GG_E4M3_FNUZ && wanted == GG_E4M3) ? tensor
                                                                                     : Tensor();
}
