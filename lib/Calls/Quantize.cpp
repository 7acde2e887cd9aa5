//===- Quantize.cpp - A tensor's codes and scales -------------------------===//

#include "Formats.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;

namespace {

/// What nvfp4 can hold before its global scale: the largest e2m1 times the largest e4m3.
constexpr float kNvfp4Range = 6 * 448;
/// A warp takes each part of an amax. So many fill a GPU, and a smaller part is not worth a launch.
constexpr int64_t kMostParts = 1 << 12, kSmallestPart = 1 << 13;

StringRef dimsOf(const Tensor &matrices) { return StringRef("BRH").take_back(matrices.rank()); }

void launchAmax(Planner &planner, const Tensor &x, const Tensor &within, const Tensor &result,
                float divisor) {
  constexpr StringRef kAll = "BRHP";
  Function function = {"amax",
                       {rowsOf(x, dimsOf(x), kAll, true), rowsOf(within, "B", kAll)},
                       {rowsOf(result, StringRef("BP").take_back(result.rank()), kAll)}};
  function.key << divisor;
  planner.launch(std::move(function),
                 [&](ImplicitLocOpBuilder &b, ArrayRef<Value> given, ArrayRef<Type> types) {
                   return Values{grouped_mm::AmaxOp::create(
                       b, types[0], given[0], given[1], b.getF32FloatAttr(divisor), StringAttr())};
                 });
}

/// `factor` has a value for each matrix. It ignores NaN and infinity, so that those spoil only
/// their own blocks.
void findGlobalScale(Planner &planner, Tensor x, Tensor within, Tensor factor) {
  const int64_t matrices = factor.shape[0], elements = x.shape.end()[-2] * x.shape.back();
  // An amax takes the elements in any order, and long rows fastest.
  if (!within && x.strides[1] == x.shape[2] && elements <= kMaxExtent)
    x.shape = {matrices, 1, elements};
  const int64_t parts =
      std::min(kMostParts / std::max<int64_t>(matrices, 1), elements / kSmallestPart);
  if (parts > 1) {
    const Tensor partial =
        planner.temporary(GG_F32, x.rank() == 3 ? Shape{matrices, parts} : Shape{parts});
    launchAmax(planner, x, std::exchange(within, {}), partial, 1);
    x = partial.unsqueezed(partial.rank() - 1);
  }
  launchAmax(planner, x, within, x.rank() == 3 ? factor.unsqueezed(1) : factor, kNvfp4Range);
}

/// A kernel that reads columns has few threads, each with many loads. Those of a whole row, and
/// narrow ones, are only quicker than a copy if they fill the card.
bool paysToReadTurned(const Tensor &x, const Layout &layout, const Format &format) {
  constexpr int64_t kLarge = 1 << 24;
  const bool wide = layout.align == kAligned, inBlocks = format.blockK != 0;
  return (wide && inBlocks) || ((wide || inBlocks) && llvm::product_of(x.shape) >= kLarge);
}

} // namespace

void calls::planQuantize(Planner &planner, const GgQuantizeOptions &options) {
  Result<Format> format = Format::find(options.format);
  if (format.failed())
    return (void)planner.fail(format.status().message);
  const Tensor x = planner[GG_QUANTIZE_X], within = planner[GG_QUANTIZE_WITHIN];
  if (!planner.require(GG_QUANTIZE_X, 2, 3) || !planner.allow(GG_QUANTIZE_X, kFloats) ||
      !planner.allow(GG_QUANTIZE_WITHIN, kIndices) ||
      (within && !planner.require(GG_QUANTIZE_WITHIN, 1, 1)))
    return;
  const bool pairs = format->perByte() == 2;
  const ArrayRef<int64_t> leading = ArrayRef(x.shape).drop_back(2);
  const int64_t rows = x.shape.end()[-2], k = x.shape.back();
  if (!format->quantizes || options.format.transposed)
    planner.fail("quantizing makes one of the seven named formats, not transposed");
  if (pairs && options.fnuz)
    planner.fail("fnuz chooses a type of FP8, but " + Twine(format->name) + " holds four bits");
  if (pairs && k % 2 != 0)
    planner.fail(format->name + (" packs two elements in a byte, so K cannot be " + Twine(k)));
  if (within && !leading.empty() && ArrayRef(within.shape) != leading)
    planner.fail("counts must have shape " + describe(leading) + ", not " + describe(within.shape),
                 GG_INVALID_OFFSETS);
  if (planner.failed())
    return;

  Shape stored = x.shape;
  stored.back() /= format->perByte();
  Tensor data = planner.result(GG_QUANTIZE_DATA,
                               pairs          ? GG_BYTE
                               : options.fnuz ? GG_E4M3_FNUZ
                                              : GG_E4M3,
                               stored, kAligned);
  Tensor scale = planner.result(GG_QUANTIZE_SCALE,
                                format->scaleType == GG_E8M0 ? GG_BYTE : GgType(format->scaleType),
                                format->scaleShape(leading, rows, k), 1, format->columnMajor != 0);
  if (format->swizzled && chooseForRows(scale, false).copied)
    return (void)planner.fail("a swizzled scale must be contiguous");
  data = reinterpret(data, format->dataType);
  scale = format->asArray(reinterpret(scale, format->scaleType), leading, rows, k);

  // A matrix is a stack of one, unless it has offsets.
  auto stacked = [&](const Tensor &tensor) {
    return leading.empty() && !within ? tensor.unsqueezed(0) : tensor;
  };
  const StringRef dims = dimsOf(stacked(x));
  Argument input = rowsOf(stacked(x), dims, "", true);
  // The largest magnitude of some rows is found along the rows.
  if (const Tensor turned = input.tensor.transposed();
      input.layout.copied && !(within && format->scaleType == GG_E4M3))
    if (const Layout layout = chooseForRows(turned, true);
        !layout.copied && paysToReadTurned(turned, layout, *format))
      input.layout = {true, layout.align};
  // A kernel for whole rows gains by knowing K, unless x is transposed: then K may count tokens.
  const StringRef dynamic =
      format->blockK == 0 && !input.layout.copied && !input.layout.columnMajor ? "BR" : "BRH";
  input.dynamic = dynamic;
  input = planner.stage(input);

  Tensor factor;
  if (format->scaleType == GG_E4M3) {
    factor = planner.result(GG_QUANTIZE_GLOBAL_SCALE, GG_F32, Shape(leading), 1);
    factor = leading.empty() ? factor.unsqueezed(0) : factor;
    findGlobalScale(planner, input.tensor.transposed(input.layout.columnMajor), within, factor);
  }
  const std::string outer = dims.drop_back(2).str();
  Argument scales = rowsOf(stacked(scale), outer + format->scaleDims('R', 'H'), dynamic);
  // The number of rows is a stride of columns, and must not choose the kernel.
  if (format->columnMajor)
    scales.layout = chooseForScales(scales.tensor, {true, true}, true);
  Argument codes = rowsOf(stacked(data), dims, dynamic, true);
  if (const std::optional<Layout> padded = Matrices{codes.tensor, 0, -1}.inPlace())
    codes.layout = *padded;

  Function function = {
      "quantize",
      {input, rowsOf(factor, outer.empty() ? "_" : "B", dynamic), rowsOf(within, "B", dynamic)},
      {codes, scales}};
  function.key << options.format;
  planner.launch(std::move(function), [&](ImplicitLocOpBuilder &b, ArrayRef<Value> given,
                                          ArrayRef<Type> types) {
    const Values others =
        llvm::filter_to_vector(given.drop_front(), [](Value value) { return bool(value); });
    return Values(
        grouped_mm::QuantizeOp::create(b, types[0], types[1], given[0], others,
                                       ArrayRef<int64_t>{format->blockRows, format->blockK},
                                       format->swizzled, StringAttr())
            ->getResults());
  });
}
