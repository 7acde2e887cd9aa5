//===- BlockOps.cpp - What makes a block of experts valid -----------------===//

#include "TypeChecks.h"
#include "gg/Dialect/GroupedMM/Fusion.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

constexpr Holds kI32 = {"i32", [](Type t) { return t.isSignlessInteger(32); }};
constexpr size_t kMaxParameters = 32;
using Shape = SmallVector<int64_t, 3>;

/// The sizes that a block's weights and ids set, and checks against them. After the first failure
/// it reports no other.
class BlockVerifier {
public:
  template <typename Op>
  explicit BlockVerifier(Op block) : op(block), element(block.getX().getType().getElementType()) {
    const RankedTensorType x = block.getX().getType(), down = block.getWDown().getType();
    const auto chosen = cast<RankedTensorType>(block.getIds().getType());
    const Part part = block.getPart();
    require(part == Part::Element || countValues(part) == 2,
            "takes its pre-activation as element, concatenated or interleaved");
    require(!block.getWGate() || part == Part::Concatenated, "with a gate must be concatenated");
    if (block.getSorted())
      require(x.getRank() == 2 || x.getRank() == 3, "needs an x of T x H or of G x T x H");
    else
      require(x.getRank() == 2 && chosen.getRank() == 2 && chosen.getDimSize(1) > 0,
              "needs an x of T x H and choices of T x top, where top is static and at least 1");
    if (ok)
      tokens = x.getShape().end()[-2], top = block.getSorted() ? 1 : chosen.getDimSize(1);
    require(down.getRank() == 3 && llvm::all_of(down.getShape(), [](int64_t n) { return n > 0; }),
            "needs a w_down of G x I x H, all static and at least 1");
    require(!ok || (down.getDimSize(0) <= kMaxGroups &&
                    *llvm::max_element(down.getShape()) <= kMaxExtent / 2 && top <= kMaxExtent &&
                    tokens <= kMaxExtent / top),
            "has more groups, columns or choices than the limits allow");
    if (!ok)
      return;
    rows = ShapedType::isDynamic(tokens) ? tokens : tokens * top;
    groups = down.getDimSize(0), inner = down.getDimSize(1), hidden = down.getDimSize(2);
    arity = countValues(part), columns = inner * arity;

    leading.assign(x.getRank() - 2, groups);
    choices = block.getSorted() ? withRows(tokens) : Shape{tokens, top};

    expectRows("x", block.getX(), withRows({tokens, hidden}));
    expectMatrices("w_up", block.getWUp(), {groups, hidden, block.getWGate() ? inner : columns});
    expectMatrices("w_gate", block.getWGate(), {groups, hidden, inner});
    expectAdapter("lora_up", block.getLoraUp(), hidden, columns);
    expectAdapter("lora_down", block.getLoraDown(), inner, hidden);
    expectMatrices("w_down", block.getWDown(), {groups, inner, hidden});
    expectPlain("bias_down", block.getBiasDown(), {groups, hidden}, kFloats);
    if (const TypedValue<RankedTensorType> given = block.getParameters()) {
      parameters = given.getType().hasStaticShape() ? given.getType().getNumElements() : 0;
      require(parameters > 0 && parameters <= kMaxParameters, "takes from 1 to 32 parameters");
      expectPlain("parameters", given, {int64_t(parameters)}, kF32);
    }
  }

  /// With the groups in front, where counts mask their rows.
  Shape withRows(ArrayRef<int64_t> shape) const {
    return llvm::to_vector_of<int64_t, 3>(llvm::concat<const int64_t>(leading, shape));
  }

  void require(bool holds, const Twine &complaint) {
    if (ok && !holds)
      ok = succeeded(op->emitOpError(complaint));
  }

  void expectPlain(StringRef name, Value value, ArrayRef<int64_t> shape, Holds holds) {
    if (value && expectShape(name, value, shape, holds))
      ok = succeeded(expectNoEncoding(op, name, cast<RankedTensorType>(value.getType())));
  }

  void expectMatrices(StringRef name, Value value, ArrayRef<int64_t> shape) {
    if (!value || !expectShape(name, value, shape, kFloats))
      return;
    const auto type = cast<RankedTensorType>(value.getType());
    require(type.getElementType() == element, name + " must hold the type of x");
    ok = ok && succeeded(expectLayout(op, name, type));
  }

  void expectRows(StringRef name, Value value, ArrayRef<int64_t> shape) {
    expectMatrices(name, value, shape);
    require(!ok || !value || !isColumnMajor(value), name + " must be row-major");
  }

  void expectAdapter(StringRef name, ValueRange pair, int64_t in, int64_t out) {
    if (pair.empty())
      return;
    const ArrayRef<int64_t> first = cast<ShapedType>(pair[0].getType()).getShape();
    const int64_t rank = first.empty() ? 0 : first.back();
    require(pair.size() == 2 && rank > 0 && rank <= kMaxExtent,
            name + " needs two matrices, whose rank is static and at least 1");
    if (!ok)
      return;
    expectMatrices(name, pair[0], {groups, in, rank});
    expectMatrices(name, pair[1], {groups, rank, out});
  }

  void expectDispatch(Value divider, Value weights) {
    expectPlain("the offsets or counts", divider, {groups}, kIndices);
    expectPlain("weights", weights, choices, kFloats);
  }

  void expectKept(ValueRange kept) {
    expectRows("the kept pre-activation", kept[0], withRows({rows, columns}));
    if (kept.size() == 1)
      return;
    expectPlain("the kept offsets", kept[1], {groups}, kI32);
    expectPlain("the kept tokens", kept[2], {rows}, kI32);
    expectPlain("the kept positions", kept[3], {tokens, top}, kI32);
    expectPlain("the kept weights", kept[4], {rows}, kF32);
  }

  /// The ops within are checked once they are in an epilogue.
  LogicalResult finish(bool derived) {
    Block &body = op->getRegion(0).front();
    const size_t taken = arity + parameters + derived, yielded = derived ? 1 + arity : 1;
    require(body.getNumArguments() == taken &&
                llvm::all_of(body.getArgumentTypes(), llvm::IsaPred<Float32Type>),
            "region must take " + Twine(taken) + " f32 values");
    require(!body.empty() && isa<YieldOp>(body.back()) && body.back().getNumOperands() == yielded,
            "region must end in a grouped_mm.yield of " + Twine(yielded) + " values");
    return success(ok);
  }

  bool ok = true;
  int64_t tokens = 0, top = 0, rows = 0, groups = 0, hidden = 0, inner = 0, columns = 0;
  /// That of the weights.
  Shape choices;

private:
  bool expectShape(StringRef name, Value value, ArrayRef<int64_t> shape, Holds holds) {
    const auto type = cast<RankedTensorType>(value.getType());
    require(type.getShape() == shape,
            name + " must be " + spell(shape) + ", but is " + spell(type.getShape()));
    return ok = ok && succeeded(expectElements(op, name, type, holds));
  }

  Operation *op;
  Type element;
  Shape leading;
  size_t arity = 0, parameters = 0;
};

} // namespace

LogicalResult MoeOp::verify() {
  BlockVerifier block(*this);
  if (getSorted()) {
    block.expectDispatch(getIds(), getWeights());
    block.require(getKept().size() <= 1, "has one result, or two");
  } else {
    block.require(getWeights() != nullptr, "needs weights, unless it is sorted");
    block.expectPlain("ids", getIds(), block.choices, kIndices);
    block.expectPlain("weights", getWeights(), block.choices, kFloats);
    block.require(getKept().empty() || getKept().size() == 5, "has one result, or six");
  }
  block.expectPlain("bias_up", getBiasUp(), {block.groups, block.columns}, kFloats);
  block.expectRows("the result", getResult(), block.withRows({block.tokens, block.hidden}));
  if (block.ok && !getKept().empty())
    block.expectKept(getKept());
  return block.finish(false);
}

Value MoeBackwardOp::getGradientOf(StringRef name) {
  for (auto [wanted, result] : llvm::zip(getWanted().getAsValueRange<StringAttr>(), getResults()))
    if (wanted == name)
      return result;
  return nullptr;
}

LogicalResult MoeBackwardOp::verify() {
  if (getSorted() && getKept().size() != 2 && getKept().size() != 3)
    return emitOpError("needs the result that moe kept, its offsets or counts, and any weights");
  if (!getSorted() && getKept().size() != 5)
    return emitOpError("needs the five results that moe kept");
  BlockVerifier block(*this);
  const auto named =
      llvm::filter_to_vector(kGradients, [&](StringRef name) { return bool(getGradientOf(name)); });
  block.require(!named.empty() && named.size() == getNumResults() &&
                    llvm::equal(named, getWanted().getAsValueRange<StringAttr>()),
                "needs a result for each gradient that it names, of " +
                    llvm::join(kGradients, ", ") + " in this order");
  block.expectKept(getKept().take_front(getSorted() ? 1 : 5));
  if (getSorted())
    block.expectDispatch(getIds(), getKept().size() == 3 ? getKept()[2] : Value());
  block.require(!getGradientOf("weights") || getKept().size() > 2,
                "has no weights, and so no gradient of them");
  const Shape rows = block.withRows({block.tokens, block.hidden});
  block.expectRows("gradient", getGradient(), rows);
  block.expectRows("the gradient of x", getGradientOf("x"), rows);
  block.expectPlain("the gradient of weights", getGradientOf("weights"), block.choices, kFloats);
  auto part = [](ValueRange pair, size_t index) {
    return index < pair.size() ? pair[index] : Value();
  };
  const std::pair<StringRef, Value> matrices[] = {{"w_up", getWUp()},
                                                  {"w_down", getWDown()},
                                                  {"w_gate", getWGate()},
                                                  {"lora_up_a", part(getLoraUp(), 0)},
                                                  {"lora_up_b", part(getLoraUp(), 1)},
                                                  {"lora_down_a", part(getLoraDown(), 0)},
                                                  {"lora_down_b", part(getLoraDown(), 1)}};
  for (const auto &[name, given] : matrices) {
    const Value gradient = getGradientOf(name);
    block.require(!gradient || given, "has no " + name + ", and so no gradient of it");
    if (gradient && given)
      block.expectMatrices(("the gradient of " + name).str(), gradient,
                           cast<ShapedType>(given.getType()).getShape());
  }
  block.expectPlain("the gradient of bias_up", getGradientOf("bias_up"),
                    {block.groups, block.columns}, kFloats);
  block.expectPlain("the gradient of bias_down", getGradientOf("bias_down"),
                    {block.groups, block.hidden}, kFloats);
  return block.finish(getDerived());
}
