//===- Block.cpp - A block of experts, forward and backward ---------------===//

#include "Activations.h"
#include "BlockChecks.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Dialect/GroupedMM/Programs.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;
using grouped_mm::MoeBackwardOp;
using grouped_mm::Part;

namespace {

/// The tokens, and the sorted rows.
constexpr StringRef kDynamic = "TR";

/// Row-major, with each row starting on 16 bytes.
Argument alignedRows(const Tensor &matrix, StringRef dims) {
  const std::optional<Layout> layout = Matrices{matrix, 0, -1}.inPlace();
  return {matrix, {false, kAligned, !layout || layout->align != kAligned}, dims.str(), kDynamic};
}

Values withoutAbsent(ArrayRef<Value> values) {
  return llvm::filter_to_vector(values, [](Value value) { return bool(value); });
}

/// What both passes take, as the first inputs of their function.
struct ExpertBlock {
  enum {
    kX,
    kUp,
    kDown = kUp + 3,
    kGate = kDown + 3,
    kLora = kGate + 3,
    kBiasDown = kLora + 4,
    kParameters,
    kOwn
  };

  ExpertBlock(Planner &planner, const GgMoeOptions &options)
      : options(options), x(planner[GG_MOE_X]), ids(planner[GG_MOE_IDS]),
        up(planner, GG_MOE_UP, GG_MOE_UP_SCALE, options.up),
        down(planner, GG_MOE_DOWN, GG_MOE_DOWN_SCALE, options.down), groups(down.shape()[0]),
        columns(up.shape()[2] * (planner[GG_MOE_GATE] ? 2 : 1)),
        rows(ids ? ids.size() : x.size() / std::max<int64_t>(x.shape.back(), 1)),
        gated(columns != down.shape()[1]),
        expected(grouped_mm::roundBlockRows(rows, groups, planner.target, down.isQuantized())),
        activation(options.activation ? options.activation : "swiglu"),
        dims(StringRef("GT_").take_back(x.rank())), function{"moe", {alignedRows(x, dims)}, {}} {
    if (planner[GG_MOE_GATE])
      gate.emplace(planner, GG_MOE_GATE, GG_MOE_GATE_SCALE, options.up);
    up.addTo(function, "GKN", kDynamic, '\0');
    down.addTo(function, "GKN", kDynamic, '\0');
    if (gate)
      gate->addTo(function, "GKN", kDynamic, '\0');
    function.inputs.resize(kLora);
    for (int place = GG_MOE_LORA_UP_A; place <= GG_MOE_LORA_DOWN_B; ++place) {
      const Tensor matrices = planner[place];
      function.inputs.push_back(
          {matrices, matrices ? Matrices{matrices}.asOperand(planner.target->warpRoles) : Layout(),
           "GKN", ""});
    }
    function.inputs.append(
        {rowsOf(planner[GG_MOE_BIAS_DOWN], "GN", ""), rowsOf(planner[GG_MOE_PARAMETERS], "_", "")});
    function.key << activation << options.interleaved << expected;
    checkBlock(planner, options, up, down, gate ? &*gate : nullptr);
  }

  /// The ids, or what stands in their place, and the weights.
  SmallVector<Argument, 0> describeChoices(Planner &planner) const {
    return {ids ? rowsOf(ids, "TJ", kDynamic) : rowsOf(planner[GG_MOE_OFFSETS], "G", ""),
            rowsOf(planner[GG_MOE_WEIGHTS], ids ? "TJ" : dims.drop_back(), kDynamic)};
  }

  /// As the forward pass writes them, or as the backward pass is given them.
  SmallVector<Argument, 0> describeKept(Planner &planner) const {
    Shape h = ids ? Shape{rows, 0} : x.shape;
    h.back() = columns;
    SmallVector<Argument, 0> all = {
        alignedRows(planner.result(GG_MOE_KEPT, x.type, h, kAligned), ids ? "R_" : dims)};
    auto kept = [&](int number, GgType type, const Shape &shape, StringRef letters) {
      return rowsOf(planner.result(GG_MOE_KEPT + number, type, shape, 1), letters, kDynamic);
    };
    if (ids)
      all.append({kept(1, GG_I32, {groups}, "G"), kept(2, GG_I32, {rows}, "R"),
                  kept(3, GG_I32, ids.shape, "TJ"), kept(4, GG_F32, {rows}, "R")});
    return all;
  }

  /// A weight's gradient has the weight's order, or its framework would copy it.
  Argument describeGradient(Planner &planner, int of) const {
    const Tensor like = planner[of];
    const bool matrices = of > GG_MOE_WEIGHTS && like.rank() == 3;
    const bool columnMajor = matrices && like.strides[1] == 1 && like.strides[2] != 1;
    const Tensor gradient = planner.result(GG_MOE_GRADIENTS + of, like.type, like.shape,
                                           of <= GG_MOE_WEIGHTS ? 1 : kAligned, columnMajor);
    if (matrices)
      return {gradient, Matrices{gradient, 0, columnMajor ? -2 : -1}.asResult(), "GKN", ""};
    return rowsOf(gradient, of <= GG_MOE_WEIGHTS ? dims.take_front(like.rank()) : "GN", kDynamic,
                  of == GG_MOE_X);
  }

  /// `create` makes the op, given its two weights and then what both ops end with.
  template <typename Create>
  Values build(ImplicitLocOpBuilder &b, ArrayRef<Value> given, Create create) const {
    const FailureOr<DictionaryAttr> configs = parseConfig(b, options.tuning.config);
    if (failed(configs))
      return {};
    const Type element = getElementTypeOrSelf(given[kX]);
    const Value first = up.build(b, given.drop_front(kUp), element);
    const Value second = down.build(b, given.drop_front(kDown), element);
    const Value third = gate ? gate->build(b, given.drop_front(kGate), element) : Value();
    const Part part = !gated                ? Part::Element
                      : options.interleaved ? Part::Interleaved
                                            : Part::Concatenated;
    Operation *op =
        create(first, second, given[kBiasDown], given[kParameters], third,
               withoutAbsent(given.slice(kLora, 2)), withoutAbsent(given.slice(kLora + 2, 2)), !ids,
               part, b.getI64IntegerAttr(expected), *configs);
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
  std::optional<Operand> gate;
  const int64_t groups, columns, rows;
  const bool gated;
  const int64_t expected;
  /// And the letters of `x`'s dimensions.
  const StringRef activation, dims;
  Function function;
};

} // namespace

void calls::planMoe(Planner &planner, const GgMoeOptions &options) {
  if (!hasTypesAndRanks(planner))
    return;
  ExpertBlock block(planner, options);
  block.function.inputs.append(block.describeChoices(planner));
  block.function.inputs.push_back(rowsOf(planner[GG_MOE_BIAS_UP], "GN", ""));
  block.function.results = {
      rowsOf(planner.result(GG_MOE_Y, block.x.type, block.x.shape, 1), block.dims, kDynamic, true)};
  block.function.key << options.tokenFormat;
  if (options.gradients)
    block.function.results.append(block.describeKept(planner));
  planner.launch(
      block.function, [&](ImplicitLocOpBuilder &b, ArrayRef<Value> given, ArrayRef<Type> types) {
        const ArrayRef<Value> own = given.drop_front(ExpertBlock::kOwn);
        return block.build(b, given, [&](Value up, Value down, const auto &...rest) {
          return grouped_mm::MoeOp::create(b, types[0], types.drop_front(), given[ExpertBlock::kX],
                                           own[0], own[1], up, down, own[2],
                                           options.tokenFormat != nullptr, rest...);
        });
      });
}

void calls::planMoeBackward(Planner &planner, const GgMoeOptions &options) {
  if (!hasTypesAndRanks(planner))
    return;
  const Tensor x = planner[GG_MOE_X];
  planner.require(GG_MOE_Y, x.rank(), x.rank());
  for (int kept = GG_MOE_KEPT; kept < (planner[GG_MOE_IDS] ? GG_MOE_GRADIENTS : GG_MOE_KEPT + 1);
       ++kept)
    if (!planner.require(kept, 1, x.rank()))
      return;
  ExpertBlock block(planner, options);
  block.function.inputs.push_back(alignedRows(planner[GG_MOE_Y], block.dims));
  block.function.inputs.append(block.describeKept(planner));
  if (!block.ids)
    block.function.inputs.append(block.describeChoices(planner));
  block.function.key << options.gradients;
  SmallVector<StringRef> wanted;
  for (int of = 0; of < GG_MOE_IDS; ++of) {
    if (!(options.gradients >> of & 1) || !planner.require(of, 1, 3))
      continue;
    wanted.push_back(MoeBackwardOp::kGradients[of]);
    block.function.results.push_back(block.describeGradient(planner, of));
  }
  if (wanted.empty())
    planner.fail("a backward pass needs some gradients to be wanted");
  planner.launch(block.function,
                 [&](ImplicitLocOpBuilder &b, ArrayRef<Value> given, ArrayRef<Type> types) {
                   const ArrayRef<Value> own = given.drop_front(ExpertBlock::kOwn);
                   return block.build(b, given, [&](Value up, Value down, const auto &...rest) {
                     return MoeBackwardOp::create(b, types, own[0], given[ExpertBlock::kX],
                                                  withoutAbsent(own.drop_front()), up, down,
                                                  b.getStrArrayAttr(wanted), false, rest...);
                   });
                 });
}
