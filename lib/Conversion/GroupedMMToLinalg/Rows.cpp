//===- Rows.cpp - Picking, placing, sorting and summing rows --------------===//

#include "Meanings.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using namespace gg::portable;

namespace {

Scalar countChoices(LoopBuilder &b, Value ids) { return b.size(ids, 0) * b.size(ids, 1); }

/// The token and the place of a choice, where they are counted row by row.
Position locateChoice(LoopBuilder &b, Value ids, Scalar choice) {
  const Scalar top = b.size(ids, 1);
  return {choice / top, choice % top};
}

} // namespace

Values portable::express(LoopBuilder &b, GatherOp op) {
  const auto dim = int64_t(op.getDim());
  return {b.generate(b.emptyLike(op), [&](Position at) {
    at[dim] = b.read(op.getRows(), at[dim]);
    return b.when(
        at[dim].indexes(b.size(op.getSource(), dim)), [&] { return b.element(op.getSource(), at); },
        b.zero(op.getType().getElementType()));
  })};
}

Values portable::express(LoopBuilder &b, ScatterOp op) {
  if (llvm::is_contained(op.getType().getShape(), 0) ||
      llvm::is_contained(op.getValue().getType().getShape(), 0))
    return {op.getInto()};
  const OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
  const SmallVector<OpFoldResult> sizes = {one,
                                           tensor::getMixedSize(b, b.getLoc(), op.getValue(), 1)};
  const SmallVector<OpFoldResult> strides = {one, one};
  const Scalar limit = b.size(op.getInto(), 0);
  return {b.reduce(b(0), b.size(op.getRows(), 0), op.getInto(), [&](Scalar from, Value into) {
    const Scalar to = b.read(op.getRows(), from);
    auto place = [&]() -> Value {
      const Value row = tensor::ExtractSliceOp::create(
          b, op.getValue(), ArrayRef<OpFoldResult>{from.value, zero}, sizes, strides);
      return tensor::InsertSliceOp::create(b, row, into, ArrayRef<OpFoldResult>{to.value, zero},
                                           sizes, strides);
    };
    return b.when(to.indexes(limit), place, into);
  })};
}

Values portable::express(LoopBuilder &b, HistogramOp op) {
  const Value ids = op.getIds();
  const Scalar choices = countChoices(b, ids), length = choices.ceilDiv(op.getType().getDimSize(0));
  return {b.generate(b.emptyLike(op), [&](const Position &at) {
    const Scalar start = at[0] * length;
    return b.reduce(start, (start + length).min(choices), b(0), [&](Scalar choice, Scalar count) {
      return count + b.read(ids, locateChoice(b, ids, choice)).is(at[1]).select(b(1), b(0));
    });
  })};
}

/// Each group in turn takes the next rows for the choices that name it.
Values portable::express(LoopBuilder &b, RouteOp op) {
  enum { kOffsets, kTokens, kPositions, kSorted };
  const Value ids = op.getIds();
  // The op's results, then the next row.
  Values state = {b.emptyLike(op.getOffsets()), b.fill(b.emptyLike(op.getTokens()), b(-1)),
                  b.fill(b.emptyLike(op.getPositions()), b(-1))};
  if (op.getSorted())
    state.push_back(b.fill(b.emptyLike(op.getSorted()), b.number(0)));
  state.push_back(b(0));
  auto take = [&](const Position &choice, Values next) {
    const Scalar row = b(next.back());
    next[kTokens] = b.write(choice[0], next[kTokens], row);
    next[kPositions] = b.write(row, next[kPositions], choice);
    if (op.getSorted())
      next[kSorted] = b.write(b.read(op.getWeights(), choice), next[kSorted], row);
    next.back() = row + b(1);
    return next;
  };
  state = b.loop(b(0), b.size(state[kOffsets], 0), state, [&](Scalar group, ValueRange before) {
    Values after = b.loop(b(0), countChoices(b, ids), before, [&](Scalar index, ValueRange sofar) {
      const Position choice = locateChoice(b, ids, index);
      return b.when(b.read(ids, choice).is(group), [&] { return take(choice, sofar); }, sofar);
    });
    after[kOffsets] = b.write(after.back(), after[kOffsets], group);
    return after;
  });
  state.pop_back();
  return state;
}

Values portable::express(LoopBuilder &b, CombineOp op) {
  return {b.generate(b.emptyLike(op), [&](const Position &at) {
    return b.reduce(b(0), b.size(op.getPositions(), 1), b.number(0), [&](Scalar place, Scalar sum) {
      const Scalar row = b.read(op.getPositions(), {at[0], place});
      auto add = [&] {
        const Scalar value = b.read(op.getRows(), {row, at[1]});
        return sum + (op.getWeights() ? value * b.read(op.getWeights(), {at[0], place}) : value);
      };
      return b.when(row.indexes(b.size(op.getRows(), 0)), add, sum);
    });
  })};
}

Values portable::express(LoopBuilder &b, SumRowsOp op) {
  return {b.generate(b.emptyLike(op), [&](const Position &at) {
    const Scalar row = b.read(op.getPositions(), at);
    const Scalar columns =
        row.indexes(b.size(op.getRows(), 0)).select(b.size(op.getRows(), 1), b(0));
    return b.reduce(b(0), columns, b.number(0), [&](Scalar column, Scalar sum) {
      return sum + b.read(op.getRows(), {row, column});
    });
  })};
}
