//===- Products.cpp - A matmul and its epilogue ---------------------------===//

#include "Groups.h"
#include "Meanings.h"
#include "gg/Dialect/GroupedMM/Fusion.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using namespace gg::portable;

namespace {

/// The matrix that one group has in a tensor with these symbols.
class Share {
public:
  Share(LoopBuilder &b, const Groups &groups, StringRef symbols, Scalar group, Scalar start,
        Scalar length)
      : b(b), group(group), start(start), ragged(symbols.find(groups.ragged)) {
    for (const char symbol : symbols) {
      const bool split = symbol == groups.ragged;
      offsets.push_back(symbol == 'G' ? group.value
                        : split       ? start.value
                                      : OpFoldResult(b.getIndexAttr(0)));
      sizes.push_back(symbol == 'G' ? b.getIndexAttr(1)
                      : split       ? length.value
                                    : groups.extent(symbol));
      strides.push_back(b.getIndexAttr(1));
    }
  }

  Value take(Value tensor) const {
    const SmallVector<int64_t> shape = decomposeMixedValues(matrix()).first;
    return tensor::ExtractSliceOp::create(b, cast<RankedTensorType>(tensor.getType()).clone(shape),
                                          tensor, offsets, sizes, strides);
  }

  Value put(Value matrix, Value tensor) const {
    return tensor::InsertSliceOp::create(b, matrix, tensor, offsets, sizes, strides);
  }

  /// A dequantized operand comes as f32, whose range it has.
  Value takeOperand(Value operand) const {
    auto op = operand.getDefiningOp<DequantizeOp>();
    if (!op)
      return take(operand);
    return b.map(take(op.getData()), b.empty(matrix(), b.getF32Type()),
                 [&](Position at, ValueRange codes) {
                   if (sizes.size() == 3)
                     at.insert(at.begin(), group);
                   if (ragged != StringRef::npos)
                     at[ragged] = at[ragged] + start;
                   return dequantize(b, op, codes[0], at, group);
                 });
  }

private:
  ArrayRef<OpFoldResult> matrix() const { return ArrayRef(sizes).take_back(2); }

  LoopBuilder &b;
  const Scalar group, start;
  const size_t ragged;
  SmallVector<OpFoldResult> offsets, sizes, strides;
};

Value sumProducts(LoopBuilder &b, MatmulOp op, const Groups &groups) {
  const SmallVector<Operand> tensors = op.getNamedTensors();
  const auto sizes = llvm::map_to_vector(tensors.back().symbols,
                                         [&](char symbol) { return groups.extent(symbol); });
  const Value zeros = b.fill(b.empty(sizes, b.getF32Type()), b.number(0));
  // A tensor that is known to be empty cannot be sliced.
  if (llvm::any_of(StringRef("GMNK"), [&](char one) { return op.getExtents()[one] == 0; }))
    return zeros;
  return b.reduce(b(0), groups.count(), zeros, [&](Scalar group, Value sums) {
    const Scalar start = groups.start(group), length = groups.end(group) - start;
    auto share = [&](const Operand &tensor) {
      return Share(b, groups, tensor.symbols, group, start, length);
    };
    const Values operands = {share(tensors[0]).takeOperand(op.getLhs()),
                             share(tensors[1]).takeOperand(op.getRhs())};
    const Share result = share(tensors.back());
    return result.put(linalg::MatmulOp::create(b, operands, result.take(sums)).getResult(0), sums);
  });
}

/// The epilogue's region, at any position among its W columns.
class EpilogueBody {
public:
  EpilogueBody(LoopBuilder &b, EpilogueOp op)
      : b(b), op(op), columns(op.getMatmul().getExtents().n / countValues(op.getInputPart(0))) {}

  /// W, which is static wherever this is asked.
  Scalar width() const { return b(columns); }

  Values run(const Position &at, Scalar group) const {
    Values arguments;
    for (auto [index, input] : llvm::enumerate(op.getInputs()))
      for (int half = 0; half < countValues(op.getInputPart(index)); ++half)
        arguments.push_back(read(input, op.getInputPart(index), at, group, half));
    IRMapping scalars;
    scalars.map(op.getBody()->getArguments(), arguments);
    for (Operation &step : op.getBody()->without_terminator())
      b.clone(step, scalars);
    return llvm::map_to_vector(op.getBody()->getTerminator()->getOperands(),
                               [&](Value value) { return scalars.lookup(value); });
  }

private:
  Scalar read(Value input, Part part, Position at, Scalar group, int half) const {
    if (part == Part::Row || part == Part::Column) {
      const Position line = {group, at[at.size() - (part == Part::Row ? 2 : 1)]};
      return b.read(input, ArrayRef(line).take_back(cast<ShapedType>(input.getType()).getRank()));
    }
    if (part == Part::Interleaved)
      at.back() = at.back() * b(2) + b(half);
    else if (half == 1)
      at.back() = at.back() + width();
    return b.read(input, at);
  }

  LoopBuilder &b;
  mutable EpilogueOp op;
  const int64_t columns;
};

/// An element of a result whose values are those of the yield from `first` on.
Value evaluate(LoopBuilder &b, const EpilogueBody &body, Part part, size_t first, Position at,
               Scalar group) {
  const Scalar column = at.back();
  if (part == Part::Element)
    return body.run(at, group)[first];
  if (part == Part::Sums) {
    const Scalar run = b(EpilogueOp::kSummedColumns), start = column * run;
    return b.reduce(start, (start + run).min(body.width()), b.number(0),
                    [&](Scalar one, Scalar sum) {
                      at.back() = one;
                      return sum + body.run(at, group)[first];
                    });
  }
  const bool interleaved = part == Part::Interleaved;
  at.back() = interleaved ? column / b(2) : column % body.width();
  const Values values = body.run(at, group);
  return (interleaved ? (column % b(2)).is(b(0)) : column < body.width())
      .select(values[first], values[first + 1]);
}

} // namespace

Values portable::express(LoopBuilder &b, MatmulOp op) {
  const Groups groups(b, op);
  const Value sums = sumProducts(b, op, groups);
  const Value into = op.getAccumulate() ? op.getAccumulate() : b.emptyLike(op);
  return {b.map(sums, into, [&](const Position &at, ValueRange elements) {
    const Scalar product = groups.evaluate(at, [&](Scalar group) {
      Scalar value = b(elements[0]);
      if (op.getAlpha())
        value = value * b.read(op.getAlpha(), group);
      if (op.getBias())
        value = value + b.read(op.getBias(), {group, groups.ragged == 'N' ? at[0] : at.back()});
      return value;
    });
    return op.getAccumulate() ? product + b.widen(elements[1]) : product;
  })};
}

Values portable::express(LoopBuilder &b, EpilogueOp op) {
  const Groups groups(b, op.getMatmul());
  const EpilogueBody body(b, op);
  Values results;
  size_t first = 0;
  for (const OpResult result : op.getResults()) {
    const Part part = op.getResultPart(result.getResultNumber());
    results.push_back(b.generate(b.emptyLike(result), [&](const Position &at) {
      return groups.evaluate(
          at, [&](Scalar group) { return evaluate(b, body, part, first, at, group); });
    }));
    first += countValues(part);
  }
  return results;
}
