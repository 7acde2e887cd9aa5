//===- Product.cpp - One grouped product ----------------------------------===//

#include "Operands.h"
#include "gg/Dialect/GroupedMM/ConfigModel.h"

#include "mlir/IR/TypeUtilities.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;
using namespace gg;
using namespace gg::calls;
using llvm::formatv;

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

/// The size of each letter, which every tensor that has it must agree on.
class Sizes {
public:
  Sizes(Planner &planner, bool masked) : planner(planner), masked(masked) {}

  int64_t operator[](char letter) { return known[letter].size; }

  void bind(int index, StringRef dims, const Shape &shape, const Operand *operand = nullptr) {
    const Source source = {index, dims, shape, operand};
    if (planner[index] && shape.size() != dims.size())
      planner.fail(nameOf(index) + " must have shape " + spell(dims) + ", not " + describe(shape));
    for (auto [letter, size] : llvm::zip(dims, shape)) {
      const Known &first = known.emplace(letter, Known{size, source}).first->second;
      if (const int64_t limit = letter == 'G' ? kMaxGroups : kMaxExtent; size > limit)
        planner.fail(formatv("{0}, and {1} is past the limit of {2}", show(source), letter, limit));
      if (size != first.size)
        planner.fail(formatv("{0} is both {1} and {2}: {3} but {4}", letter, first.size, size,
                             show(first.source), show(source)),
                     index == GG_PRODUCT_OFFSETS ? GG_INVALID_OFFSETS : GG_INVALID_ARGUMENT);
    }
  }

private:
  struct Source {
    int index;
    StringRef dims;
    Shape shape;
    const Operand *operand;
  };
  struct Known {
    int64_t size;
    Source source;
  };

  static std::string spell(StringRef dims) {
    return "[" + llvm::join(llvm::map_range(dims, [](char c) { return std::string{c}; }), ", ") +
           "]";
  }
  std::string nameOf(int index) const {
    return masked && index == GG_PRODUCT_OFFSETS ? "counts" : planner.nameOf(index);
  }
  std::string show(const Source &source) const {
    return nameOf(source.index) + " is " + spell(source.dims) + " = " + describe(source.shape) +
           (source.operand ? source.operand->remark() : "");
  }

  Planner &planner;
  const bool masked;
  std::map<char, Known> known;
};

/// All that does not depend on the operands' formats.
bool checkOthers(Planner &planner, const GgProductOptions &options, const Form &form) {
  const Tensor offsets = planner[GG_PRODUCT_OFFSETS], out = planner[GG_PRODUCT_OUT];
  const std::string name = options.masked ? "counts" : "offs";
  if (options.masked && !offsets)
    planner.fail("a masked product needs counts");
  if (!form.ragged.empty() && !offsets)
    planner.fail("offs is needed where an operand is 2-D: each group's end, as a tensor");
  if (form.ragged.empty() && offsets && !options.masked)
    planner.fail("offs must be None where both operands are 3-D");
  if (offsets && !llvm::is_contained(kIndices, offsets.type))
    planner.fail(name + " must be " + either(kIndices) + ", not " + describe(offsets.type));
  if (offsets && offsets.rank() != 1)
    planner.fail(name + " must have shape [G], not " + describe(offsets.shape));
  if ((options.accumulate || options.separate) && !out)
    planner.fail("out is missing");
  if (options.separate && form.out.size() != 3)
    planner.fail("out can be a list only where the result is [G, M, N], such as a weight gradient");
  const auto type = GgType(options.outType);
  if (type && !llvm::is_contained(kFloats, type))
    planner.fail("out_dtype must be " + either(kFloats) + ", not " + describe(type));
  if (type && out && out.type != type)
    planner.fail("out is " + describe(out.type) + " but out_dtype is " + describe(type));
  return planner.allow(GG_PRODUCT_BIAS, kFloats) && planner.allow(GG_PRODUCT_ALPHA, GG_F32) &&
         planner.allow(GG_PRODUCT_OUT, kFloats);
}

Argument describeResult(Planner &planner, const GgProductOptions &options, const Form &form,
                        GgType type, const Shape &shape) {
  Tensor out = options.separate
                   ? planner[GG_PRODUCT_OUT]
                   : planner.result(GG_PRODUCT_OUT, type, shape, options.denseOut ? 1 : kAligned);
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
  const Form &form = kForms[planner[GG_PRODUCT_A].rank() == 3][planner[GG_PRODUCT_B].rank() == 3];
  if (!checkOthers(planner, options, form))
    return;
  const Tensor offsets = planner[GG_PRODUCT_OFFSETS], out = planner[GG_PRODUCT_OUT];
  const Division division = {offsets, form.ragged == "K"};
  Operand a(planner, GG_PRODUCT_A, GG_PRODUCT_A_SCALE, options.a, division);
  Operand b(planner, GG_PRODUCT_B, GG_PRODUCT_B_SCALE, options.b, division);
  if (!a.isQuantized() && !b.isQuantized() && a.data.type != b.data.type)
    planner.fail("mat_a is " + describe(a.data.type) + " but mat_b is " + describe(b.data.type) +
                 "; convert one, or call under autocast");
  Sizes sizes(planner, options.masked != 0);
  sizes.bind(GG_PRODUCT_A, form.a, a.shape(), &a);
  sizes.bind(GG_PRODUCT_B, form.b, b.shape(), &b);
  for (auto [index, dims] : {std::pair<int, StringRef>(GG_PRODUCT_OFFSETS, "G"),
                             {GG_PRODUCT_BIAS, form.bias},
                             {GG_PRODUCT_ALPHA, "G"},
                             {GG_PRODUCT_OUT, form.out}})
    sizes.bind(index, dims, planner[index].shape);
  if (planner.failed())
    return;
  const GgType element = !a.isQuantized() ? a.data.type : !b.isQuantized() ? b.data.type : GG_BF16;
  const GgType type = options.outType ? GgType(options.outType) : out ? out.type : element;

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
