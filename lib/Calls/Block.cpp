//===- Block.cpp - A block of experts, forward and backward ---------------===//

#include "Activations.h"
#include "Operands.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Dialect/GroupedMM/Programs.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;
using grouped_mm::MoeBackwardOp;
using grouped_mm::Part;
using llvm::formatv;

namespace {

/// The tokens, and the sorted rows.
constexpr StringRef kDynamic = "TR";
constexpr int kKept = GG_MOE_GRADIENTS - GG_MOE_KEPT,
              kGradients = GG_MOE_TENSORS - GG_MOE_GRADIENTS;

/// Row-major, with each row starting on 16 bytes.
Argument alignedRows(const Tensor &matrix, StringRef dims) {
  const std::optional<Layout> layout = Matrices{matrix, 0, -1}.inPlace();
  return {matrix, {false, kAligned, !layout || layout->align != kAligned}, dims.str(), kDynamic};
}

bool hasTypesAndRanks(Planner &planner) {
  for (const int index : {GG_MOE_X, GG_MOE_WEIGHTS, GG_MOE_BIAS_UP, GG_MOE_BIAS_DOWN})
    planner.allow(index, kFloats);
  return planner.allow(GG_MOE_IDS, kIndices) && planner.allow(GG_MOE_PARAMETERS, GG_F32) &&
         planner.require(GG_MOE_X, 2, 2) && planner.require(GG_MOE_IDS, 2, 2) &&
         planner.require(GG_MOE_WEIGHTS, 2, 2) && planner.require(GG_MOE_UP, 3, 3) &&
         planner.require(GG_MOE_DOWN, 3, 3) &&
         (!planner[GG_MOE_PARAMETERS] || planner.require(GG_MOE_PARAMETERS, 1, 1));
}

bool fit(int64_t hidden, const Shape &up, const Shape &down) {
  return up[0] == down[0] && up[1] == hidden && down[2] == hidden &&
         (up[2] == 2 * down[1] || up[2] == down[1]);
}

void checkSizes(Planner &planner, const Shape &up, const Shape &down) {
  const Shape x = planner[GG_MOE_X].shape, ids = planner[GG_MOE_IDS].shape,
              weights = planner[GG_MOE_WEIGHTS].shape;
  if (x[0] != ids[0] || weights != ids)
    planner.fail(formatv("x must be [..., hidden], and expert_ids and expert_weights both "
                         "[..., top], but they are {0}, {1} and {2}",
                         describe(x), describe(ids), describe(weights)));
  if (!fit(x[1], up, down))
    planner.fail(formatv(
        "for x of {0}, w_up must be [experts, {1}, inner or 2 inner] and w_down "
        "[experts, inner, {1}], but they are {2} and {3}{4}",
        describe(x), x[1], describe(up), describe(down),
        fit(x[1], {up[0], up[2], up[1]}, {down[0], down[2], down[1]}) ? "; pass their `.mT`" : ""));
  if (llvm::is_contained(down, 0) || ids[1] == 0)
    planner.fail("only the number of tokens may be 0, but w_down is " + describe(down) +
                 " and expert_ids is " + describe(ids));
  for (const int index : {GG_MOE_BIAS_UP, GG_MOE_BIAS_DOWN}) {
    const Shape wanted = {up[0], index == GG_MOE_BIAS_UP ? up[2] : down[2]};
    if (const Tensor bias = planner[index]; bias && bias.shape != wanted)
      planner.fail(planner.nameOf(index) + " must have shape " + describe(wanted) + ", not " +
                   describe(bias.shape));
  }
  if (ids[0] * ids[1] > kMaxExtent)
    planner.fail(
        formatv("expert_ids is {0}, past the limit of {1} ids", describe(ids), kMaxExtent));
}

/// What both passes take, as the first inputs of their function.
struct ExpertBlock {
  enum { kX, kUp, kDown = kUp + 3, kBiasDown = kDown + 3, kParameters, kOwn };

  ExpertBlock(Planner &planner, const GgMoeOptions &options, StringRef name)
      : options(options), x(planner[GG_MOE_X]), ids(planner[GG_MOE_IDS]),
        up(planner, GG_MOE_UP, GG_MOE_UP_SCALE, options.up),
        down(planner, GG_MOE_DOWN, GG_MOE_DOWN_SCALE, options.down), groups(down.shape()[0]),
        columns(up.shape()[2]), rows(ids.shape[0] * ids.shape[1]),
        gated(columns != down.shape()[1]),
        expected(grouped_mm::roundBlockRows(rows, groups, planner.target, down.isQuantized())),
        activation(options.activation ? options.activation : "swiglu"),
        function{name, {alignedRows(x, "T_")}, {}} {
    up.addTo(function, "GKN", kDynamic, '\0');
    down.addTo(function, "GKN", kDynamic, '\0');
    function.inputs.append(
        {rowsOf(planner[GG_MOE_BIAS_DOWN], "GN", ""), rowsOf(planner[GG_MOE_PARAMETERS], "_", "")});
    function.key << activation << options.interleaved << expected;
    for (const auto &[operand, index] : {std::pair(&up, GG_MOE_UP), {&down, GG_MOE_DOWN}})
      if (!operand->isQuantized())
        planner.allow(index, x.type, "; give it the type of x, or call under autocast");
    checkSizes(planner, up.shape(), down.shape());
    if (options.interleaved && !gated)
      planner.fail("interleaved needs a w_up with twice as many columns as w_down has rows");
    if (options.tokenFormat && StringRef(options.tokenFormat) != "fp8_1x128")
      planner.fail("token_format must be fp8_1x128, not '" +
                   StringRef(options.tokenFormat).take_front(80) + "'");
    if (options.tokenFormat && !(up.fitsFp8() && down.fitsFp8()))
      planner.fail("token_format needs w_up and w_down in FP8 or mxfp4");
    const int frozen = up.isQuantized() << GG_MOE_UP | down.isQuantized() << GG_MOE_DOWN;
    if (options.gradients & frozen || unsigned(options.gradients) >> kGradients)
      planner.fail("only the first six tensors have gradients, and quantized weights have none");
  }

  /// As the forward pass writes them, or as the backward pass is given them.
  SmallVector<Argument, 0> describeKept(Planner &planner) const {
    auto kept = [&](int number, GgType type, const Shape &shape, StringRef dims) {
      return rowsOf(planner.result(GG_MOE_KEPT + number, type, shape, 1), dims, kDynamic);
    };
    return {alignedRows(planner.result(GG_MOE_KEPT, x.type, {rows, columns}, kAligned), "R_"),
            kept(1, GG_I32, {groups}, "G"), kept(2, GG_I32, {rows}, "R"),
            kept(3, GG_I32, ids.shape, "TJ"), kept(4, GG_F32, {rows}, "R")};
  }

  /// `create` makes the op, given its weights and its attributes.
  template <typename Create>
  Values build(ImplicitLocOpBuilder &b, ArrayRef<Value> given, Create create) const {
    const FailureOr<DictionaryAttr> configs = parseConfig(b, options.tuning.config);
    if (failed(configs))
      return {};
    const Type element = getElementTypeOrSelf(given[kX]);
    const Value first = up.build(b, given.drop_front(kUp), element);
    const Value second = down.build(b, given.drop_front(kDown), element);
    const Part part = !gated                ? Part::Element
                      : options.interleaved ? Part::Interleaved
                                            : Part::Concatenated;
    Operation *op = create(first, second, part, b.getI64IntegerAttr(expected), *configs);
    auto backward = dyn_cast<MoeBackwardOp>(op);
    const FailureOr<bool> derived =
        buildActivation(b, op->getRegion(0), activation, gated, bool(backward));
    if (failed(derived))
      return {};
    if (backward)
      backward.setDerived(*derived);
    return op->getResults();
  }

  const GgMoeOptions &options;
  const Tensor x, ids;
  Operand up, down;
  const int64_t groups, columns, rows;
  const bool gated;
  const int64_t expected;
  const StringRef activation;
  Function function;
};

/// A weight's gradient has the weight's order, or its framework would copy it.
Argument describeGradient(Planner &planner, int of) {
  const Tensor like = planner[of];
  const bool weights = of == GG_MOE_UP || of == GG_MOE_DOWN;
  const bool columnMajor = weights && like.strides[1] == 1 && like.strides[2] != 1;
  const Tensor gradient = planner.result(GG_MOE_GRADIENTS + of, like.type, like.shape,
                                         of <= GG_MOE_WEIGHTS ? 1 : kAligned, columnMajor);
  if (weights)
    return {gradient, Matrices{gradient, 0, columnMajor ? -2 : -1}.asResult(), "GKN", ""};
  return rowsOf(gradient, of <= GG_MOE_WEIGHTS ? "T_" : "GN", kDynamic, of == GG_MOE_X);
}

} // namespace

void calls::planMoe(Planner &planner, const GgMoeOptions &options) {
  if (!hasTypesAndRanks(planner))
    return;
  ExpertBlock block(planner, options, "moe");
  block.function.inputs.append({rowsOf(block.ids, "TJ", kDynamic),
                                rowsOf(planner[GG_MOE_WEIGHTS], "TJ", kDynamic),
                                rowsOf(planner[GG_MOE_BIAS_UP], "GN", "")});
  block.function.results = {
      rowsOf(planner.result(GG_MOE_Y, block.x.type, block.x.shape, 1), "T_", kDynamic, true)};
  block.function.key << options.tokenFormat;
  if (options.gradients)
    block.function.results.append(block.describeKept(planner));
  planner.launch(
      block.function, [&](ImplicitLocOpBuilder &b, ArrayRef<Value> given, ArrayRef<Type> types) {
        const ArrayRef<Value> own = given.drop_front(ExpertBlock::kOwn);
        return block.build(b, given, [&](Value up, Value down, auto... attributes) {
          return grouped_mm::MoeOp::create(
              b, types[0], types.drop_front(), given[ExpertBlock::kX], own[0], own[1], up, down,
              own[2], options.tokenFormat != nullptr, given[ExpertBlock::kBiasDown],
              given[ExpertBlock::kParameters], attributes...);
        });
      });
}

void calls::planMoeBackward(Planner &planner, const GgMoeOptions &options) {
  if (!hasTypesAndRanks(planner) || !planner.require(GG_MOE_Y, 2, 2))
    return;
  for (int kept = GG_MOE_KEPT; kept < GG_MOE_KEPT + kKept; ++kept)
    if (!planner.require(kept, 1, 2))
      return;
  ExpertBlock block(planner, options, "moe");
  block.function.inputs.push_back(alignedRows(planner[GG_MOE_Y], "T_"));
  block.function.inputs.append(block.describeKept(planner));
  block.function.key << options.gradients;
  SmallVector<StringRef> wanted;
  for (int of = 0; of < kGradients; ++of) {
    if (!(options.gradients >> of & 1) || !planner.require(of, 2, 3))
      continue;
    wanted.push_back(MoeBackwardOp::kGradients[of]);
    block.function.results.push_back(describeGradient(planner, of));
  }
  if (wanted.empty())
    planner.fail("a backward pass needs some gradients to be wanted");
  planner.launch(
      block.function, [&](ImplicitLocOpBuilder &b, ArrayRef<Value> given, ArrayRef<Type> types) {
        const ArrayRef<Value> own = given.drop_front(ExpertBlock::kOwn);
        return block.build(b, given, [&](Value up, Value down, auto... attributes) {
          return MoeBackwardOp::create(b, types, own[0], given[ExpertBlock::kX], own.drop_front(),
                                       up, down, b.getStrArrayAttr(wanted), false,
                                       given[ExpertBlock::kBiasDown],
                                       given[ExpertBlock::kParameters], attributes...);
        });
      });
}
