//===- ExpandBlocks.cpp - A block of experts as its kernels' ops ----------===//
//
//   up          h = gather(x) @ w_up + bias_up, stored only for a backward pass; a = f(h)
//   down        y = a @ w_down + bias_down
//
// A gate of its own is a product before `up`. So are an adapter's two, and `up` adds what they
// made. Those of `down` follow it, and the second adds to y. Where a kernel can read two tensors as
// one, the gate lies beside w_up instead, and an adapter's second matrix below its weights.
//
//===----------------------------------------------------------------------===//

#include "BlockBuilder.h"
#include "gg/Dialect/GroupedMM/Programs.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_EXPANDBLOCKSPASS
#include "gg/Dialect/GroupedMM/Programs.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

class ForwardExpander : BlockBuilder {
public:
  ForwardExpander(MoeOp op, const Target *target)
      : BlockBuilder(op, target), op(op), keeps(!op.getKept().empty()) {}

  LogicalResult run() {
    const Value rounded = round(x, op.getWUp(), sorted ? Order::ColumnMajor : Order::RowMajor);
    const Values routing = route();
    // A row's weight costs nothing beside the activation, but a bias needs it too, and f16 has too
    // little range for it.
    const Value weights = sorted ? op.getWeights() : Value();
    const bool early = !op.getBiasDown() && !element.isF16();
    const FailureOr<Values> up = throughActivation(rounded, early ? weights : Value());
    if (failed(up))
      return failure();
    Values results = {down(up->front(), early ? Value() : weights)};
    if (!sorted)
      results[0] = combine(results[0], op.getWeights(), op.getResult().getType());
    if (keeps)
      results.push_back(up->back()), results.append(routing);
    op->replaceAllUsesWith(results);
    return success();
  }

private:
  Values route() {
    divider = op.getIds();
    if (sorted)
      return {};
    const Type i32 = b.getI32Type();
    begin("route");
    auto made = RouteOp::create(b, RankedTensorType::get({groups}, i32), eachRow(i32),
                                typeOf(op.getIds()).clone(i32),
                                keeps ? op.getKept()[4].getType() : Type(), op.getIds(),
                                keeps ? Value(op.getWeights()) : Value(), Value(), StringAttr());
    divider = made.getOffsets(), tokens = made.getTokens(), positions = made.getPositions();
    return made->getResults();
  }

  /// Those of the gate and of the other columns, if each has a product of its own.
  Values splitBias() {
    const Value bias = op.getBiasUp();
    if (!bias)
      return {bias, bias};
    return generate("biases", typeOf(bias).clone({groups, inner}), bias, 2,
                    [&](size_t half, ValueRange at) {
                      const Value first = arith::ConstantIndexOp::create(b, int64_t(half) * inner);
                      return read(bias, {at[0], arith::AddIOp::create(b, at[1], first)});
                    });
  }

  /// The activation's values times `weights`, and the pre-activation if it is kept.
  FailureOr<Values> throughActivation(Value rounded, Value weights) {
    const ValueRange lora = op.getLoraUp();
    Value matrices = op.getWUp(), ofItsOwn = op.getWGate();
    const bool stacked = !lora.empty() && !ofItsOwn && !op.getFp8Tokens() &&
                         canAbut("up", matrices, lora[1], hidden);
    if (ofItsOwn && !op.getFp8Tokens() && canAbut("up", ofItsOwn, matrices))
      matrices = abut(std::exchange(ofItsOwn, {}), matrices);
    const Values parameters = repeatParameters(),
                 biases = ofItsOwn ? splitBias() : Values(2, op.getBiasUp());
    Value lhs = op.getFp8Tokens() ? sortCodes(rounded.getDefiningOp<DequantizeOp>())
                                  : sortRows(x, columns, kWideForX, stacked);
    Value gate, change;
    if (ofItsOwn)
      gate = multiply("gate", lhs, ofItsOwn, rowsOf(inner, element), biases[0]);
    if (!lora.empty()) {
      const Value narrow =
          project("up_a", op.getFp8Tokens() ? sortRows(x, 0, kWideForX) : lhs, lora[0]);
      if (stacked)
        lhs = abut(lhs, narrow), matrices = stack(matrices, lora[1]);
      else
        change = project("up_b", narrow, lora[1]);
    }
    Inputs inputs;
    inputs.add(multiply("up", lhs, matrices, rowsOf(gate ? inner : columns, f32), biases[1]),
               gate ? Part::Element : op.getPart());
    const std::optional ofGate = inputs.add(gate, Part::Element),
                        ofChange = inputs.add(change, op.getPart()),
                        ofWeight = inputs.add(weights, Part::Row);
    for (const Value parameter : parameters)
      inputs.add(parameter, Part::Row);

    SmallVector<Type> types = {rowsOf(inner, element)};
    SmallVector<Part> parts = {Part::Element};
    if (keeps)
      types.push_back(op.getKept()[0].getType()), parts.push_back(op.getPart());
    return finish(inputs, types, parts, [&](ValueRange given) {
      Values h = ofGate ? Values{given[*ofGate], given[0]} : Values(given.take_front(arity));
      for (int index = 0; ofChange && index < arity; ++index)
        h[index] = Scalar{b, h[index]} + Scalar{b, given[*ofChange + index]};
      Values arguments = h;
      llvm::append_range(arguments, given.take_back(parameters.size()));
      Values yielded = applyRegion(arguments);
      if (ofWeight)
        yielded[0] = Scalar{b, yielded[0]} * Scalar{b, given[*ofWeight]};
      llvm::append_range(yielded, ArrayRef(h).take_front(keeps ? arity : 0));
      return yielded;
    });
  }

  Value down(Value a, Value weights) {
    const Type type = sorted ? op.getResult().getType() : rowsOf(hidden, element);
    const ValueRange lora = op.getLoraDown();
    const Value rounded = round(a, op.getWDown(), Order::ColumnMajor);
    auto product = [&](StringRef kernel, Value lhs, Value rhs, Type made, Value bias) -> Value {
      if (!weights)
        return multiply(kernel, lhs, rhs, made, bias);
      Inputs inputs;
      inputs.add(multiply(kernel, lhs, rhs, rowsOf(typeOf(rhs).getDimSize(2), f32), bias),
                 Part::Element);
      inputs.add(weights, Part::Row);
      return finish(inputs, made, Part::Element,
                    [&](ValueRange given) {
                      return Values{Scalar{b, given[0]} * Scalar{b, given[1]}};
                    })
          ->front();
    };
    if (!lora.empty() && rounded == a && canAbut("down", op.getWDown(), lora[1], inner)) {
      const Value lhs = abut(a, project("down_a", a, lora[0]));
      return product("down", lhs, stack(op.getWDown(), lora[1]), type, op.getBiasDown());
    }
    const Value y = product("down", rounded, op.getWDown(), type, op.getBiasDown());
    if (lora.empty())
      return y;
    const Type narrow = rowsOf(typeOf(lora[0]).getDimSize(2), element);
    return add("down_b", product("down_a", a, lora[0], narrow, {}), lora[1], y);
  }

  Value sortCodes(DequantizeOp codes) {
    if (sorted)
      return codes;
    begin("sort");
    // Scales of FP4 keep the loaders busy as it is.
    auto weights = op.getWUp().getDefiningOp<DequantizeOp>();
    const bool folded = weights && typeOf(weights.getData()).getElementTypeBitWidth() < 8;
    const Type code = typeOf(codes.getData()).getElementType();
    if (!paysToSort(columns, kWideForCodes, code, folded ? kManyRows / 2 : kManyRows))
      return GatherOp::create(b, rowsOf(hidden, element), codes, tokens, 0);
    const Value data = GatherOp::create(b, rowsOf(hidden, code), codes.getData(), tokens, 0);
    const auto type =
        rowsOf(codes.getScale().getType().getDimSize(1), f32)
            .cloneWithEncoding(LayoutAttr::get(b.getContext(), Order::ColumnMajor, 4));
    const Value scales = GatherOp::create(b, type, codes.getScale(), tokens, 0);
    return DequantizeOp::create(b, rowsOf(hidden, element), data, scales, Value(), codes.getBlock(),
                                false);
  }

  /// The rows as they meet these weights. Scales that are gathered are best read row by row, and
  /// others a K step at a time.
  Value round(Value values, Value weights, Order ofScales) {
    if (!op.getFp8Tokens())
      return values;
    begin("quantize");
    auto source = weights.getDefiningOp<DequantizeOp>();
    const bool fnuz = source && isa<Float8E4M3FNUZType>(typeOf(source.getData()).getElementType());
    const Type code = fnuz ? Type(b.getType<Float8E4M3FNUZType>()) : b.getType<Float8E4M3FNType>();
    const ArrayRef<int64_t> shape = typeOf(values).getShape();
    const int64_t block[] = {1, kPromotionDepth};
    SmallVector<int64_t> grid(shape);
    grid.back() = llvm::divideCeilSigned(grid.back(), block[1]);
    const auto scales =
        RankedTensorType::get(grid, f32, LayoutAttr::get(b.getContext(), ofScales, 4));
    auto made = QuantizeOp::create(b, RankedTensorType::get(shape, code), scales, values,
                                   ValueRange(), block, false, StringAttr());
    return DequantizeOp::create(b, RankedTensorType::get(shape, element), made.getData(),
                                made.getScale(), Value(), block, false);
  }

  MoeOp op;
  const bool keeps;
};

struct ExpandBlocks : grouped_mm::impl::ExpandBlocksPassBase<ExpandBlocks> {
  void runOnOperation() override {
    if (failed(expandBlocks(getOperation())))
      signalPassFailure();
  }
};

} // namespace

LogicalResult grouped_mm::expandBlocks(Operation *root, const Target *target) {
  const WalkResult walk = root->walk([&](Operation *op) -> WalkResult {
    if (!isa<MoeOp, MoeBackwardOp>(op))
      return success();
    auto forward = dyn_cast<MoeOp>(op);
    if (failed(forward ? ForwardExpander(forward, target).run()
                       : expandBackward(cast<MoeBackwardOp>(op), target)))
      return failure();
    op->erase();
    return success();
  });
  return failure(walk.wasInterrupted());
}
