//===- Product.cpp - One grouped product ----------------------------------===//

#include "Operands.h"
#include "gg/Dialect/GroupedMM/ConfigModel.h"

#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;
using namespace gg;
using namespace gg::calls;

namespace {

/// A guess at the rows of a masked buffer for each that is in use: each group has room for the
/// worst case, which few come near. It only selects tiles.
constexpr int64_t kMaskedRoom = 8;

struct Form {
  StringRef name, a, b, out, bias;
  /// The dimension that offsets divide.
  StringRef ragged;
};

/// By whether each operand is a stack.
constexpr Form kForms[2][2] = {
    {{"ragged_k", "MK", "KN", "GMN", "GN", "K"}, {"ragged_m", "MK", "GKN", "MN", "GN", "M"}},
    {{"ragged_n", "GMK", "KN", "MN", "GM", "N"}, {"batched", "GMK", "GKN", "GMN", "GN", ""}}};

Argument describeResult(Planner &planner, const GgProductOptions &options, const Form &form,
                        GgType type, const Shape &shape) {
  Tensor out = planner.result(GG_PRODUCT_OUT, type, shape, options.denseOut ? 1 : kAligned);
  if (options.separate)
    out.address = uintptr_t(options.separate), out.strides[0] = 0;
  const int along = form.ragged == "N" ? -1 : form.ragged == "M" ? -2 : 0;
  const Layout layout = Matrices{out, along}.asResult();
  if (options.separate && layout.copied)
    planner.fail("separate matrices need a contiguous dimension");
  return {out, layout, form.out.str(), {}, options.separate != 0};
}

} // namespace

void calls::planProduct(Planner &planner, const GgProductOptions &options) {
  if (!planner.require(GG_PRODUCT_A, options.masked ? 3 : 2, 3) ||
      !planner.require(GG_PRODUCT_B, options.masked ? 3 : 2, 3))
    return;
  Operand a(planner, GG_PRODUCT_A, GG_PRODUCT_A_SCALE, options.a);
  Operand b(planner, GG_PRODUCT_B, GG_PRODUCT_B_SCALE, options.b);
  const Form &form = kForms[a.data.rank() == 3][b.data.rank() == 3];
  const Tensor offsets = planner[GG_PRODUCT_OFFSETS], out = planner[GG_PRODUCT_OUT];
  if (((!form.ragged.empty() || options.masked) && !planner.require(GG_PRODUCT_OFFSETS, 1, 1)) ||
      ((options.accumulate || options.separate) && !planner.require(GG_PRODUCT_OUT, 2, 3)))
    return;
  for (const int vector : {GG_PRODUCT_OFFSETS, GG_PRODUCT_BIAS, GG_PRODUCT_ALPHA})
    if (const int rank = vector == GG_PRODUCT_BIAS ? 2 : 1;
        planner[vector] && !planner.require(vector, rank, rank))
      return;

  std::map<char, int64_t> sizes;
  for (auto &[dims, shape] :
       {std::pair(form.a, a.shape()), {form.b, b.shape()}, {"G", offsets.shape}})
    for (auto [letter, size] : llvm::zip(dims, shape))
      sizes.emplace(letter, size);
  const GgType element = !a.isQuantized() ? a.data.type : !b.isQuantized() ? b.data.type : GG_BF16;
  const GgType type = options.outType ? GgType(options.outType) : out ? out.type : element;
  if (spell(type).empty())
    return (void)planner.fail("outType is no GgType");

  // A transposed lhs is how a batched weight gradient looks: its K counts the tokens.
  const char ragged = form.ragged.empty() ? '\0' : form.ragged.front();
  const bool sumsTokens = !ragged && !options.masked && a.chooseLayout(form.a, ragged).columnMajor;
  const StringRef dynamic = ragged ? form.ragged : sumsTokens ? "MK" : "M";
  Function function = {options.masked ? "masked" : form.name, {}, {}};
  a.addTo(function, form.a, dynamic, ragged);
  b.addTo(function, form.b, dynamic, ragged);
  function.inputs.append({rowsOf(offsets, "G", ""), rowsOf(planner[GG_PRODUCT_ALPHA], "G", ""),
                          rowsOf(planner[GG_PRODUCT_BIAS], form.bias, dynamic)});
  Argument result = describeResult(
      planner, options, form, type,
      llvm::map_to_vector<GG_MAX_RANK>(form.out, [&](char letter) { return sizes[letter]; }));
  result.dynamic = dynamic;
  (options.accumulate ? function.inputs : function.results).push_back(result);
  function.updatesLast = options.accumulate != 0;

  const int64_t rows =
      ragged ? sizes[ragged] : sizes['G'] * sizes['M'] / (options.masked ? kMaskedRoom : 1);
  const int bits = a.isQuantized() || b.isQuantized() ? 8 : int(8 * bytesOf(element));
  const int64_t expected = grouped_mm::roundRows(rows, sizes['G'], planner.target, bits);
  function.key << expected << options.strict;

  planner.launch(
      std::move(function),
      [&](ImplicitLocOpBuilder &builder, ArrayRef<Value> given, ArrayRef<Type> types) -> Values {
        using namespace grouped_mm;
        const FailureOr<DictionaryAttr> config = parseConfig(builder, options.tuning.config);
        if (failed(config))
          return {};
        const Type plain = !a.isQuantized()   ? getElementTypeOrSelf(given[0])
                           : !b.isQuantized() ? getElementTypeOrSelf(given[3])
                                              : builder.getBF16Type();
        const Value lhs = a.build(builder, given, plain),
                    rhs = b.build(builder, given.drop_front(3), plain);
        const Value sums = options.accumulate ? given.back() : Value();
        return {MatmulOp::create(builder, sums ? sums.getType() : types[0], lhs, rhs,
                                 options.masked ? Value() : given[6],
                                 options.masked ? given[6] : Value(), given[7], given[8], sums,
                                 DenseI64ArrayAttr(),
                                 ragged && !options.strict ? Tail::Zero : Tail::Reject,
                                 builder.getI64IntegerAttr(expected), *config)};
      });
}
