//===- Formats.cpp - What each quantized format stores --------------------===//

#include "Formats.h"

#include "gg/Dialect/GroupedMM/RowOps.h"

#include "llvm/Support/FormatVariadic.h"

using namespace gg;
using namespace gg::calls;
using llvm::ArrayRef;
using llvm::divideCeilSigned;
using llvm::formatv;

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
  Shape shape(leading);
  shape.append({divideCeilSigned(rows, kSwizzledRows),
                divideCeilSigned(k, kSwizzledBlocks * format.blockK),
                int64_t(kSwizzledRows) * kSwizzledBlocks});
  return shape;
}

} // namespace

ArrayRef<GgFormatInfo> gg::allFormats() { return kFormats; }

Result<Format> Format::find(const GgFormat &given) {
  const std::string name = given.name ? given.name : "";
  const auto *found =
      llvm::find_if(kFormats, [&](const GgFormatInfo &one) { return one.name == name; });
  if (found == std::end(kFormats))
    return invalidArgument("there is no format '" + name + "'");
  if (given.swizzled && found->scaleType == GG_F32)
    return invalidArgument("the scales of " + name + " cannot be swizzled");
  return Format{*found, given.swizzled != 0};
}

Status Format::check(const Tensor &data, const Tensor &scale, const Tensor &factor,
                     std::optional<int64_t> groups) const {
  if (data.rank() < 2 || !reinterpret(data, dataType))
    return invalidArgument(formatv("{0} data must be {1} of shape [..., rows, K{2}], not {3}", name,
                                   either(typesFor(dataType)), perByte() == 2 ? " / 2" : "",
                                   describe(data.type, data.shape)));
  const ArrayRef<int64_t> leading = ArrayRef(data.shape).drop_back(2);
  const Shape eachGroup = leading.empty() && groups ? Shape{*groups} : Shape(leading);
  const int64_t rows = data.shape.end()[-2], columns = data.shape.back();
  const Shape wanted = scaleShape(perGroup ? eachGroup : leading, rows, columns * perByte());
  if (!reinterpret(scale, scaleType) || scale.shape != wanted) {
    std::string message =
        formatv("{0} data of shape {1} needs a {2}scale of shape {3} and type {4}, not {5}", name,
                describe(data.shape), swizzled ? "swizzled " : "", describe(wanted),
                either(typesFor(scaleType)), describe(scale.type, scale.shape));
    Shape halved = data.shape;
    halved.back() /= 2;
    if (perByte() == 2 && scale.shape == scaleShape(leading, rows, columns))
      message += formatv(". A byte of data holds two elements, so its K is {0}; for K = {1} data "
                         "must have shape {2}",
                         2 * columns, columns, describe(halved));
    return invalidArgument(message);
  }
  if (factor && (factor.type != GG_F32 || (factor.size() != 1 && factor.shape != eachGroup)))
    return invalidArgument(formatv("global_scale must be float32 of shape []{0}, not {1}",
                                   eachGroup.empty() ? "" : " or " + describe(eachGroup),
                                   describe(factor.type, factor.shape)));
  return {};
}

Status gg::checkQuantized(const GgFormat &format, const Outline &data, const Outline &scale,
                          const Outline &factor) {
  auto tensorOf = [](const Outline &part) {
    return Tensor{-1, part.type, Shape(ArrayRef(part.shape)), {}};
  };
  Result<Format> found = Format::find(format);
  GG_TRY(found.status());
  return found->check(tensorOf(data), tensorOf(scale), tensorOf(factor));
}

Shape Format::scaleShape(ArrayRef<int64_t> leading, int64_t rows, int64_t k) const {
  if (swizzled)
    return {Tensor{-1, GG_BYTE, tilesOf(*this, leading, rows, k), {}}.size()};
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
  return scale.packedAs(tilesOf(*this, leading, rows, k));
}

std::string Format::scaleDims(char rows, char k) const {
  return std::string{blockRows ? rows : '_', blockK ? k : '_'} + (swizzled ? "_" : "");
}

llvm::SmallVector<GgType, 2> calls::typesFor(int32_t wanted) {
  if (wanted == GG_E8M0 || wanted == GG_E2M1_PAIR)
    return {GG_BYTE, GgType(wanted)};
  if (wanted == GG_E4M3)
    return {GG_E4M3, GG_E4M3_FNUZ};
  return {GgType(wanted)};
}

Tensor calls::reinterpret(Tensor tensor, int32_t wanted) {
  if (!llvm::is_contained(typesFor(wanted), tensor.type))
    return {};
  if (tensor.type == GG_BYTE)
    tensor.type = GgType(wanted);
  return tensor;
}
