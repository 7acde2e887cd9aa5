//===- Operands.cpp - A matmul's operand, plain or quantized --------------===//

#include "Operands.h"

#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Target/Target.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;

Operand::Operand(Planner &planner, int place, int scalePlace, const GgFormat &given,
                 const Division &division)
    : data(planner[place]), anyOrder(!given.name && planner.target->warpRoles) {
  Parts parts = {given, planner[scalePlace], planner[scalePlace + 1]};
  if (!given.name) {
    if (parts.scale || parts.factor)
      planner.fail("an operand that has scales needs a format");
    planner.allow(
        place, kFloats,
        data.itemBytes() == 1 ? "; FP8 and FP4 need a format and scales, as in a Quantized" : "");
    return;
  }
  if (division.offsets || data.rank() == 3)
    followRecipe(planner, data, division, parts);
  Result<Format> found = Format::find(parts.format);
  const std::optional<int64_t> groups =
      division.offsets ? std::optional(division.offsets.shape[0]) : std::nullopt;
  if (const Status fits =
          found.failed() ? found.status() : found->check(data, parts.scale, parts.factor, groups);
      fits.failed()) {
    planner.fail(planner.nameOf(place) + ": " + fits.message);
    return;
  }
  format = found->fittedTo(data, parts.scale), transposed = given.transposed != 0;
  scale = parts.scale.type == GG_BYTE ? reinterpret(parts.scale, GG_E8M0) : parts.scale;
  if (format->swizzled)
    scale = planner.stage(rowsOf(scale, "_", "")).tensor;
  const int64_t k = data.shape.back() * format->perByte();
  auto asGrid = [&](Tensor grid) {
    grid = format->asArray(grid, ArrayRef(data.shape).drop_back(2), data.shape.end()[-2], k);
    if (format->dataType == GG_INT4_PAIR && grid.shape.back() == 1)
      grid.shape.back() = llvm::divideCeilSigned(k, format->blockK), grid.strides.back() = 0;
    return grid.transposed(transposed && !format->swizzled);
  };
  scale = asGrid(scale), factor = parts.factor;
  if (factor.type == GG_BYTE)
    factor = asGrid(factor);
  else if (factor && factor.size() == 1)
    factor = factor.packedAs({1});
  else if (factor.rank() == 2)
    factor = factor.unsqueezed(transposed ? 1 : 2);
  data = reinterpret(data, format->dataType).transposed(transposed);
}

std::string Operand::remark() const {
  if (!format)
    return "";
  return llvm::formatv(" (elements; its {0} data has shape {1})", format->name,
                       describe(data.transposed(transposed).shape));
}

Shape Operand::shape() const {
  Shape sizes = data.shape;
  if (format)
    sizes.end()[transposed ? -2 : -1] *= format->perByte();
  return sizes;
}

Layout Operand::chooseLayout(StringRef dims, char ragged) const {
  const int along = dims.back() == ragged ? -1 : dims.end()[-2] == ragged ? -2 : 0;
  return Matrices{data, along,
                  !holdsPairs(data.type) || !format ? 0
                  : transposed                      ? -2
                                                    : -1}
      .asOperand(anyOrder);
}

void Operand::addTo(Function &function, StringRef dims, StringRef dynamic, char ragged) {
  function.inputs.push_back({data, chooseLayout(dims, ragged), dims.str(), dynamic});
  Argument scales, other = rowsOf(factor, StringRef("___").take_front(factor.rank()), "");
  if (format) {
    function.key << format->name << format->blockK << format->swizzled << transposed;
    const bool swapped = transposed && !format->swizzled;
    std::string last =
        format->scaleDims(dims.end()[transposed ? -1 : -2], dims.end()[transposed ? -2 : -1]);
    if (swapped)
      std::swap(last[0], last[1]);
    const std::array changing = {dynamic.contains(last.end()[-2]), dynamic.contains(last.back())};
    auto describeGrid = [&](const Tensor &grid) -> Argument {
      return {grid, chooseForScales(grid, changing, swapped),
              std::string(grid.rank() - last.size(), 'G') + last, dynamic};
    };
    scales = describeGrid(scale);
    if (factor.type == GG_BYTE)
      other = describeGrid(factor);
  }
  function.inputs.append({scales, other});
}

Value Operand::build(ImplicitLocOpBuilder &b, ArrayRef<Value> parts, Type element) const {
  if (!format)
    return parts[0];
  SmallVector<int64_t, 2> block = {format->blockRows, format->blockK};
  if (transposed)
    std::swap(block[0], block[1]);
  const auto type = RankedTensorType::get(cast<ShapedType>(parts[0].getType()).getShape(), element);
  return grouped_mm::DequantizeOp::create(b, type, parts[0], parts[1], parts[2], block,
                                          format->swizzled);
}
