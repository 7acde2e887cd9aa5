//===- ExpandBackward.cpp - A block's gradients as their kernels' ops -----===//
//
//   dh          p = gather(dout) @ w_down^T; from it and h: dh, weight * a, and sums of p * a
//   dweights    <gather(dout), bias_down>, which the sums of p * a lack
//   dw_down     (weight * a)^T @ gather(dout)
//   dbias_down  weight^T @ gather(dout)
//   dw_up       gather(x)^T @ dh
//   dbias_up    ones^T @ dh
//   dx          dh @ w_up^T
//
// An adapter's gradients follow from two narrow products: the rows through its first matrix, and
// their gradient back through its second. Making the first again costs little, so it is not kept.
//
//===----------------------------------------------------------------------===//

#include "BlockBuilder.h"
#include "Derivative.h"
#include "Views.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

class BackwardExpander : BlockBuilder {
public:
  BackwardExpander(MoeBackwardOp op, const Target *target)
      : BlockBuilder(op, target), op(op), loraUp(op.getLoraUp()), loraDown(op.getLoraDown()) {
    const ValueRange kept = op.getKept();
    divider = kept[1], weights = kept.size() > 2 ? kept.back() : Value();
    if (!sorted)
      tokens = kept[2], positions = kept[3];
  }

  /// In an order in which each large temporary is soon given up.
  LogicalResult run() {
    douts = sortRows(op.getGradient(), inner, kWideForGradient, stacksDown());
    if (failed(throughActivation()))
      return failure();
    give("weights", [&](RankedTensorType type) { return ofWeights(type); });
    giveDown();
    giveUp();
    give("x", [&](RankedTensorType type) { return ofX(type); });
    return success();
  }

private:
  bool wants(ArrayRef<StringRef> names) {
    return llvm::any_of(names, [&](StringRef name) { return bool(op.getGradientOf(name)); });
  }

  void give(StringRef name, function_ref<Value(RankedTensorType)> build) {
    if (Value wanted = op.getGradientOf(name))
      wanted.replaceAllUsesWith(build(typeOf(wanted)));
  }

  void giveMatrices(StringRef name, Value left, Value right) {
    give(name,
         [&](RankedTensorType type) { return ofMatrices(("d" + name).str(), left, right, type); });
  }

  void giveDown() {
    const Value right =
        wants({"w_down", "bias_down", "lora_down_b"}) ? withoutMasked(douts) : Value();
    giveMatrices("w_down", weighted, right);
    give("bias_down",
         [&](RankedTensorType type) { return ofBias("dbias_down", right, weights, type); });
    if (wants({"lora_down_a"}))
      giveMatrices("lora_down_a", weighted, backThroughDown());
    if (wants({"lora_down_b"}))
      giveMatrices("lora_down_b", project("down_a", weighted, loraDown[0]), right);
  }

  void giveUp() {
    const int64_t width = wants({"w_up", "w_gate"}) ? columns : 0;
    const Value left = wants({"w_up", "w_gate", "lora_up_a", "lora_up_b"})
                           ? withoutMasked(sortRows(x, width, kWideForX))
                           : Value();
    giveMatrices("w_gate", left, dgate);
    giveMatrices("w_up", left, op.getWGate() ? dup : dh);
    give("bias_up", [&](RankedTensorType type) { return ofBias("dbias_up", dh, {}, type); });
    if (wants({"lora_up_a"}))
      giveMatrices("lora_up_a", left, backThroughUp());
    if (wants({"lora_up_b"}))
      giveMatrices("lora_up_b", project("up_a", left, loraUp[0]), dh);
  }

  Value backThroughDown() {
    return narrowDown =
               narrowDown ? narrowDown : project("dh_b", douts, buildTranspose(b, loraDown[1]));
  }
  Value backThroughUp() {
    return narrowUp = narrowUp ? narrowUp : project("dx_b", dh, buildTranspose(b, loraUp[1]));
  }

  bool stacksDown() {
    return !loraDown.empty() && canAbut("dh", op.getWDown(), loraDown[0], hidden);
  }

  Value ofX(RankedTensorType type) {
    // Each term is the sorted rows of a gradient, and the weights that it goes back through.
    SmallVector<std::tuple<StringRef, Value, Value>> terms = {
        {"dx", op.getWGate() ? dup : dh, op.getWUp()}};
    if (op.getWGate())
      terms.emplace_back("dx_gate", dgate, op.getWGate());
    if (!loraUp.empty())
      terms.emplace_back("dx_a", backThroughUp(), loraUp[0]);
    auto [kernel, lhs, first] = terms.front();
    Value rhs = buildTranspose(b, first);
    const bool stacked = terms.size() > 1 &&
                         canAbut(kernel, first, std::get<2>(terms[1]), typeOf(first).getDimSize(2));
    if (stacked)
      lhs = abut(lhs, std::get<1>(terms[1])),
      rhs = stack(rhs, buildTranspose(b, std::get<2>(terms[1])));
    Value dx = multiply(kernel, lhs, rhs, sorted ? type : rowsOf(hidden, element));
    for (auto [name, rows, matrices] : llvm::drop_begin(terms, stacked ? 2 : 1))
      dx = add(name, rows, buildTranspose(b, matrices), dx);
    return sorted ? dx : combine(dx, {}, type);
  }

  /// The activation's value, and then the gradients of its arguments.
  FailureOr<Values> applyDerivative(ValueRange h, ValueRange repeated, Value gradient) {
    Values arguments(h);
    llvm::append_range(arguments, repeated);
    if (op.getDerived())
      arguments.push_back(gradient);
    Values values = applyRegion(arguments);
    if (op.getDerived())
      return values;
    const FailureOr<Values> slopes = differentiate(b, values.front(), gradient, h);
    if (failed(slopes))
      return failure();
    llvm::append_range(values, *slopes);
    return values;
  }

  /// Makes those that are needed of `dh` or its halves, `weighted` and `sums`.
  LogicalResult throughActivation() {
    SmallVector<Value *> made;
    SmallVector<Type> types;
    SmallVector<Part> parts;
    auto offer = [&](Value &result, bool needed, Part part, Type type) {
      if (needed)
        made.push_back(&result), parts.push_back(part), types.push_back(type);
    };
    const bool apart = op.getWGate() != nullptr;
    const bool whole = wants({"bias_up", "lora_up_a", "lora_up_b"}) ||
                       (wants({"x"}) && !loraUp.empty()) || (wants({"x", "w_up"}) && !apart);
    offer(dh, whole, op.getPart(), rowsOf(columns, element));
    offer(dgate, apart && wants({"x", "w_gate"}), Part::Element, rowsOf(inner, element));
    offer(dup, apart && wants({"x", "w_up"}), Part::Element, rowsOf(inner, element));
    offer(weighted, wants({"w_down", "lora_down_a", "lora_down_b"}), Part::Element,
          rowsOf(inner, element));
    offer(sums, wants({"weights"}), Part::Sums,
          rowsOf(llvm::divideCeilSigned(inner, EpilogueOp::kSummedColumns), f32));
    if (made.empty())
      return success();

    const Values repeated = repeatParameters();
    Value lhs = douts, rhs = buildTranspose(b, op.getWDown()), change;
    if (!loraDown.empty()) {
      const Value narrow = backThroughDown(), first = buildTranspose(b, loraDown[0]);
      if (stacksDown())
        lhs = abut(lhs, narrow), rhs = stack(rhs, first);
      else
        change = project("dh_a", narrow, first);
    }
    Inputs inputs;
    inputs.add(multiply("dh", lhs, rhs, rowsOf(inner, f32)), Part::Element);
    inputs.add(op.getKept()[0], op.getPart());
    const std::optional ofWeight = inputs.add(weights, Part::Row),
                        ofChange = inputs.add(change, Part::Element);
    for (const Value parameter : repeated)
      inputs.add(parameter, Part::Row);
    const FailureOr<Values> results =
        finish(inputs, types, parts, [&](ValueRange given) -> FailureOr<Values> {
          const Scalar own = {b, given[0]},
                       product = ofChange ? own + Scalar{b, given[*ofChange]} : own;
          auto weigh = [&](Scalar value) {
            return ofWeight ? value * Scalar{b, given[*ofWeight]} : value;
          };
          const FailureOr<Values> values = applyDerivative(
              given.slice(1, arity), given.take_back(repeated.size()), weigh(product));
          if (failed(values))
            return failure();
          const Scalar a = {b, values->front()};
          Values yielded;
          for (const Value *result : made)
            if (result == &dh)
              llvm::append_range(yielded, llvm::drop_begin(*values));
            else if (result == &dgate || result == &dup)
              yielded.push_back((*values)[result == &dgate ? 1 : 2]);
            else
              yielded.push_back(result == &sums ? product * a : weigh(a));
          return yielded;
        });
    for (auto [result, value] : llvm::zip(made, results.value_or(Values())))
      *result = value;
    return results;
  }

  /// Each row's sum, where its weight lies. `type` is that of the weights' gradient, or of f32.
  Value sumRows(Value partial, RankedTensorType type) {
    begin("sum_rows");
    if (!sorted)
      return SumRowsOp::create(b, type, partial, positions, StringAttr());
    const Value zeros =
        generate("sum_rows", type, x, 1, [&](size_t, ValueRange) { return number(0); })[0];
    return linalg::ReduceOp::create(b, partial, zeros, ArrayRef<int64_t>{type.getRank()},
                                    [&](OpBuilder &, Location, ValueRange terms) {
                                      linalg::YieldOp::create(
                                          b, Value(Scalar{b, terms[0]} + Scalar{b, terms[1]}));
                                    })
        .getResult(0);
  }

  Value ofWeights(RankedTensorType type) {
    const Value bias = op.getBiasDown();
    if (!bias && !sorted)
      return sumRows(sums, type);
    Values terms = {sums};
    if (bias) {
      const Value lines =
          generate("bias_rows", RankedTensorType::get({groups, 1, hidden}, element), bias, 1,
                   [&](size_t, ValueRange at) { return read(bias, {at[0], at[2]}); })[0];
      terms.push_back(multiply("dweights", douts, buildTranspose(b, lines), rowsOf(1, f32)));
    }
    for (Value &term : terms)
      term = sumRows(term, type.clone(f32));
    return generate("add", type, sorted ? Value(x) : positions, 1, [&](size_t, ValueRange at) {
      const Scalar first = read(terms[0], at);
      return bias ? first + read(terms[1], at) : first;
    })[0];
  }

  Scalar number(float value) { return {b, arith::ConstantOp::create(b, b.getF32FloatAttr(value))}; }

  /// Zero in a row that counts mask.
  Scalar unlessMasked(Scalar value, ValueRange at) {
    if (!masked)
      return value;
    const Value count = arith::IndexCastOp::create(b, b.getIndexType(), read(divider, at[0]).value);
    const Value inside = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, at[1], count);
    return {b, arith::SelectOp::create(b, inside, value.value, value.like(0).value)};
  }

  /// No form masks K, so sums over a group's rows take the masked ones too.
  Value withoutMasked(Value given) {
    if (!masked)
      return given;
    return generate("mask", rowsOf(hidden, element), x, 1,
                    [&](size_t, ValueRange at) { return unlessMasked(read(given, at), at); })[0];
  }

  Value sumOverRows(StringRef kernel, Value left, Value right, Type type) {
    MatmulOp product = multiply(kernel, buildTranspose(b, left), right, type);
    product.getCountsMutable().clear();
    return product;
  }

  /// The kernel always writes rows, so for column-major weights it computes their transpose.
  Value ofMatrices(StringRef kernel, Value left, Value right, RankedTensorType type) {
    const auto layout = dyn_cast_or_null<LayoutAttr>(type.getEncoding());
    if (!layout || layout.getOrder() == Order::RowMajor)
      return sumOverRows(kernel, left, right, type);
    const auto swapped =
        RankedTensorType::get({groups, type.getDimSize(2), type.getDimSize(1)}, element,
                              LayoutAttr::get(b.getContext(), Order::RowMajor, layout.getAlign()));
    return buildTranspose(b, sumOverRows(kernel, right, left, swapped));
  }

  /// The sum of each group's rows, each times its factor if there are any.
  Value ofBias(StringRef kernel, Value terms, Value factors, RankedTensorType type) {
    const Value column =
        generate("factors", rowsOf(1, element), likeRows(), 1, [&](size_t, ValueRange at) {
          return factors ? unlessMasked(read(factors, at.drop_back()), at) : number(1);
        })[0];
    const auto aligned =
        LayoutAttr::get(b.getContext(), Order::RowMajor, type.getElementTypeBitWidth() / 8);
    const Value total = sumOverRows(
        kernel, column, terms,
        RankedTensorType::get({groups, 1, type.getDimSize(1)}, type.getElementType(), aligned));
    return tensor::CollapseShapeOp::create(b, type, total,
                                           ArrayRef<ReassociationIndices>{{0, 1}, {2}});
  }

  MoeBackwardOp op;
  const Values loraUp, loraDown;
  /// Of each sorted row; null if all are 1.
  Value weights;
  /// The sorted rows of the result's gradient, and the results of the kernel `dh`.
  Value douts, dh, dgate, dup, weighted, sums;
  /// `dh` and `douts`, back through the second matrix of their adapter.
  Value narrowUp, narrowDown;
};

} // namespace

LogicalResult grouped_mm::expandBackward(MoeBackwardOp op, const Target *target) {
  return BackwardExpander(op, target).run();
}
