//===- BlockOps.cpp - What makes a block of experts valid -----------------===//

#include "TypeChecks.h"
#include "gg/Dialect/GroupedMM/Fusion.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

constexpr Holds kI32 = {"i32", [](Type t) { return t.isSignlessInteger(32); }};
constexpr size_t kMaxParameters = 32;

/// The sizes that a block's weights and ids set, and checks against them. After the first failure
/// it reports no other.
class BlockVerifier {
public:
  template <typename Op>
  BlockVerifier(Op block, Value choices)
      : op(block), element(block.getX().getType().getElementType()) {
    const RankedTensorType x = block.getX().getType(), down = block.getWDown().getType();
    const auto chosen = cast<RankedTensorType>(choices.getType());
    const Part part = block.getPart();
    require(part == Part::Element || countValues(part) == 2,
            "takes its pre-activation as element, concatenated or interleaved");
    require(x.getRank() == 2 && chosen.getRank() == 2 && chosen.getDimSize(1) > 0,
            "needs an x of T x H and choices of T x top, where top is static and at least 1");
    require(down.getRank() == 3 && llvm::all_of(down.getShape(), [](int64_t n) { return n > 0; }),
            "needs a w_down of G x I x H, all static and at least 1");
    require(!ok || (down.getDimSize(0) <= kMaxGroups &&
                    *llvm::max_element(down.getShape()) <= kMaxExtent / 2 &&
                    chosen.getDimSize(1) <= kMaxExtent &&
                    x.getDimSize(0) <= kMaxExtent / chosen.getDimSize(1)),
            "has more groups, columns or choices than the limits allow");
    if (!ok)
      return;
    tokens = x.getDimSize(0), top = chosen.getDimSize(1);
    rows = ShapedType::isDynamic(tokens) ? tokens : tokens * top;
    groups = down.getDimSize(0), inner = down.getDimSize(1), hidden = down.getDimSize(2);
    arity = countValues(part), columns = inner * arity;

    expectRows("x", block.getX(), {tokens, hidden});
    expectMatrices("w_up", block.getWUp(), {groups, hidden, columns});
    expectMatrices("w_down", block.getWDown(), {groups, inner, hidden});
    expectPlain("bias_down", block.getBiasDown(), {groups, hidden}, kFloats);
    if (const TypedValue<RankedTensorType> given = block.getParameters()) {
      parameters = given.getType().hasStaticShape() ? given.getType().getNumElements() : 0;
      require(parameters > 0 && parameters <= kMaxParameters, "takes from 1 to 32 parameters");
      expectPlain("parameters", given, {int64_t(parameters)}, kF32);
    }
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

  void expectKept(ValueRange kept) {
    expectRows("the kept pre-activation", kept[0], {rows, columns});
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

private:
  bool expectShape(StringRef name, Value value, ArrayRef<int64_t> shape, Holds holds) {
    const auto type = cast<RankedTensorType>(value.getType());
    require(type.getShape() == shape,
            name + " must be " + spell(shape) + ", but is " + spell(type.getShape()));
    return ok = ok && succeeded(expectElements(op, name, type, holds));
  }

  Operation *op;
  Type element;
  size_t arity = 0, parameters = 0;
};

} // namespace

LogicalResult MoeOp::verify() {
  BlockVerifier block(*this, getIds());
  block.expectPlain("ids", getIds(), {block.tokens, block.top}, kIndices);
  block.expectPlain("weights", getWeights(), {block.tokens, block.top}, kFloats);
  block.expectPlain("bias_up", getBiasUp(), {block.groups, block.columns}, kFloats);
  block.expectRows("the result", getResult(), {block.tokens, block.hidden});
  block.require(getKept().empty() || getKept().size() == 5, "has one result, or six");
  if (getKept().size() == 5)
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
  if (getKept().size() != 5)
    return emitOpError("needs the five results that moe kept");
  BlockVerifier block(*this, getKept()[3]);
  const auto named =
      llvm::filter_to_vector(kGradients, [&](StringRef name) { return bool(getGradientOf(name)); });
  block.require(!named.empty() && named.size() == getNumResults() &&
                    llvm::equal(named, getWanted().getAsValueRange<StringAttr>()),
                "needs a result for each gradient that it names, of x, weights, w_up, w_down, "
                "bias_up and bias_down in this order");
  block.expectKept(getKept());
  block.expectRows("gradient", getGradient(), {block.tokens, block.hidden});
  block.expectRows("the gradient of x", getGradientOf("x"), {block.tokens, block.hidden});
  block.expectPlain("the gradient of weights", getGradientOf("weights"), {block.tokens, block.top},
                    kFloats);
  block.expectMatrices("the gradient of w_up", getGradientOf("w_up"),
                       {block.groups, block.hidden, block.columns});
  block.expectMatrices("the gradient of w_down", getGradientOf("w_down"),
                       {block.groups, block.inner, block.hidden});
  block.expectPlain("the gradient of bias_up", getGradientOf("bias_up"),
                    {block.groups, block.columns}, kFloats);
  block.expectPlain("the gradient of bias_down", getGradientOf("bias_down"),
                    {block.groups, block.hidden}, kFloats);
  return block.finish(getDerived());
}
