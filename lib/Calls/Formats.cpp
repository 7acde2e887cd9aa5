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
                                     {"int4", GG_INT4_PAIR, GG_BF16, 1, 32, 0, 0, 1},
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
  if (given.swizzled && bytesOf(GgType(found->scaleType)) > 1)
    return invalidArgument("the scales of " + name + " cannot be swizzled");
  return Format{*found, given.swizzled != 0};
}

llvm::SmallVector<GgType, 5> Format::scaleTypes() const {
  if (scaleType == GG_F32)
    return {GG_F32, GG_BF16, GG_F16, GG_E8M0};
  if (dataType == GG_INT4_PAIR)
    return {GG_BF16, GG_F16, GG_F32};
  return llvm::SmallVector<GgType, 5>(ArrayRef<GgType>(typesFor(scaleType)));
}

/// One scale for a whole row is taken as one for each 128 k, repeated.
Format Format::fittedTo(const Tensor &data, const Tensor &scale) const {
  Format fitted = *this;
  if (dataType != GG_INT4_PAIR || data.rank() == 0 || scale.rank() == 0)
    return fitted;
  const int64_t k = 2 * data.shape.back(), blocks = scale.shape.back();
  for (const int32_t side : {32, 64, 128})
    if (blocks == divideCeilSigned(k, side) || (blocks == 1 && side == kPromotionDepth))
      return fitted.blockK = side, fitted;
  return fitted;
}

/// One factor for all, one for each matrix, or one for each of its equal parts.
static Status checkFactor(const Format &format, const Tensor &factor, const Shape &matrices,
                          int64_t rows, bool stacked) {
  const bool parted = stacked && factor.rank() == int(matrices.size()) + 1 &&
                      ArrayRef(factor.shape).drop_back() == ArrayRef(matrices);
  if (factor.type != GG_F32 || (factor.size() != 1 && factor.shape != matrices && !parted))
    return invalidArgument(formatv("global_scale must be float32 of shape []{0}{1}, not {2}",
                                   matrices.empty() ? "" : " or " + describe(matrices),
                                   stacked ? ", or have parts as one more dimension" : "",
                                   describe(factor.type, factor.shape)));
  const int64_t parts = parted ? factor.shape.back() : 1;
  if (parts != 1 && (parts == 0 || rows == 0 || format.blockRows == 0 || rows % parts != 0 ||
                     rows / parts % format.blockRows != 0))
    return invalidArgument(formatv(
        "global_scale has {0} parts, which do not divide the {1} rows of {2} into whole blocks",
        parts, rows, format.name));
  return {};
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
  Shape wanted =
      fittedTo(data, scale).scaleShape(perGroup ? eachGroup : leading, rows, columns * perByte());
  const bool integers = dataType == GG_INT4_PAIR;
  if (integers && scale.rank() > 0 && scale.shape.back() == 1)
    wanted.back() = 1;
  if (!llvm::is_contained(scaleTypes(), scale.type) || scale.shape != wanted) {
    std::string message =
        formatv("{0} data of shape {1} needs a {2}scale of shape {3} and type {4}, not {5}", name,
                describe(data.shape), swizzled ? "swizzled " : "", describe(wanted),
                either(scaleTypes()), describe(scale.type, scale.shape));
    Shape halved = data.shape;
    halved.back() /= 2;
    if (integers)
      message += ". A scale may also serve 64 or 128 k, or a whole row";
    else if (perByte() == 2 && scale.shape == scaleShape(leading, rows, columns))
      message += formatv(". A byte of data holds two elements, so its K is {0}; for K = {1} data "
                         "must have shape {2}",
                         2 * columns, columns, describe(halved));
    return invalidArgument(message);
  }
  if (factor.type != GG_BYTE)
    return factor ? checkFactor(*this, factor, eachGroup, rows, !leading.empty()) : Status();
  if (!integers || factor.shape != scale.shape)
    return invalidArgument(
        formatv("only int4 has a zero_point, of its scale's shape {0}; this is {1} with one of {2}",
                describe(scale.shape), name, describe(factor.shape)));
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
  if (wanted == GG_INT4_PAIR)
    return {GG_BYTE};
  if (wanted == GG_E4M3)
    return {GG_E4M3, GG_E4M3_FNUZ};
  return {GgType(wanted)};
}

Tensor calls::reinterpret(Tensor tensor, int32_t wanted) {
  if (tensor.type != wanted && !llvm::is_contained(typesFor(wanted), tensor.type))
    return {};
  if (tensor.type == GG_BYTE)
    tensor.type = GgType(wanted);
  return tensor;
}
