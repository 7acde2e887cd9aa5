//===- Operands.cpp - A matmul's operand, plain or quantized --------------===//

#include "Operands.h"

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;

Operand::Operand(Planner &planner, int place, int scalePlace, const GgFormat &given)
    : data(planner[place]) {
  const Tensor scales = planner[scalePlace], global = planner[scalePlace + 1];
  if (!given.name) {
    if (scales || global)
      planner.fail("an operand that has scales needs a format");
    return;
  }
  const std::optional<Format> found = Format::find(planner, given);
  if (!found)
    return;
  const ArrayRef<int64_t> stored = data.shape;
  const int64_t rows = stored.end()[-2], k = stored.back() * found->perByte();
  // The matmul checks that scales for each group are as many as the groups.
  const ArrayRef<int64_t> leading = found->perGroup && data.rank() == 2
                                        ? ArrayRef(scales.shape).take_front(1)
                                        : stored.drop_back(2);
  const Shape wanted = found->scaleShape(leading, rows, k);
  const Tensor codes = reinterpret(data, found->dataType);
  scale = reinterpret(scales, found->scaleType);
  if (!codes || !scale || scale.shape != wanted) {
    planner.fail(llvm::formatv("{0} needs data of {1}, and for this data a scale of {2} [{3}]",
                               found->name, spell(GgType(found->dataType)),
                               spell(GgType(found->scaleType)), llvm::iterator_range(wanted)));
    return;
  }
  if (found->swizzled)
    scale = planner.stage(rowsOf(scale, "_", "")).tensor;
  format = found, transposed = given.transposed != 0;
  scale = format->asArray(scale, leading, rows, k).transposed(transposed && !format->swizzled);
  data = codes.transposed(transposed);
  factor = global;
  if (factor && factor.rank() != 1 && llvm::count(factor.shape, 1) == factor.rank())
    factor.shape = factor.strides = {1};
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
                  data.type != GG_E2M1_PAIR || !format ? 0
                  : transposed                         ? -2
                                                       : -1}
      .asOperand();
}

void Operand::addTo(Function &function, StringRef dims, StringRef dynamic, char ragged) {
  function.inputs.push_back({data, chooseLayout(dims, ragged), dims.str(), dynamic});
  Argument &scales = function.inputs.emplace_back();
  if (format) {
    function.key << format->name << format->swizzled << transposed;
    const bool swapped = transposed && !format->swizzled;
    std::string last =
        format->scaleDims(dims.end()[transposed ? -1 : -2], dims.end()[transposed ? -2 : -1]);
    if (swapped)
      std::swap(last[0], last[1]);
    const std::array changing = {dynamic.contains(last.end()[-2]), dynamic.contains(last.back())};
    scales = {scale, chooseForScales(scale, changing, swapped),
              std::string(scale.rank() - last.size(), 'G') + last, dynamic};
  }
  function.inputs.push_back(rowsOf(factor, "_", ""));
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
