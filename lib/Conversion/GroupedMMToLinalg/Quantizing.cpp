//===- Quantizing.cpp - Between numbers, and codes with scales ------------===//

#include "Groups.h"
#include "Meanings.h"
#include "gg/Dialect/GroupedMM/RowOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <limits>

using namespace mlir;
using namespace gg::grouped_mm;
using namespace gg::portable;
using gg::kUsualZero;
using Rule = gg::OffsetsPlan::Rule;

namespace {

constexpr float kLeastScale = std::numeric_limits<float>::min();
/// In a swizzled tile, rows this far apart lie side by side.
constexpr int64_t kRowStep = 32, kRowsTogether = gg::kSwizzledRows / kRowStep;

const llvm::fltSemantics &semanticsOf(Value tensor) {
  return cast<FloatType>(getElementTypeOrSelf(tensor)).getFloatSemantics();
}

double largestIn(Value tensor) {
  if (getElementTypeOrSelf(tensor).isInteger())
    return kUsualZero - 1;
  return APFloat::getLargest(semanticsOf(tensor)).convertToDouble();
}

/// The position with its last two entries replaced.
Position endingIn(ArrayRef<Scalar> at, ArrayRef<Scalar> last) {
  Position result(at.drop_back(2));
  llvm::append_range(result, last);
  return result;
}

Position findBlock(LoopBuilder &b, Position at, ArrayRef<int64_t> block) {
  for (auto [index, side] : llvm::zip(MutableArrayRef(at).take_back(2), block))
    index = side == 0 ? b(0) : side == 1 ? index : index / b(side);
  return at;
}

/// The rows of a matrix, or of the one at `stack`, that `within` does not leave out.
Scalar countRows(LoopBuilder &b, Value input, Value within, ArrayRef<Scalar> stack) {
  const Scalar rows = b.size(input, -2);
  if (!within)
    return rows;
  const Scalar entry = stack.empty() ? b.size(within, 0) - b(1) : stack[0];
  return b.when(b(0) <= entry, [&] { return b.read(within, entry); }, b(0)).max(b(0)).min(rows);
}

Scalar magnitude(LoopBuilder &b, Scalar value) { return b(math::AbsFOp::create(b, value.value)); }

class Quantizer {
public:
  Quantizer(LoopBuilder &b, QuantizeOp op) : b(b), op(op), input(op.getInput()) {}

  Values run() {
    const Value scales = chooseScales();
    return {encode(scales), b.generate(b.emptyLike(op.getScale()), [&](const Position &at) {
              return op.getSwizzled() ? readSwizzled(scales, at) : b.element(scales, at);
            })};
  }

private:
  Scalar overFactor(Scalar value, ArrayRef<Scalar> at) {
    if (!op.getFactor())
      return value;
    return value * (b.number(1) / b.read(op.getFactor(), at.size() == 3 ? at[0] : b(0)));
  }

  /// The bounds of a block along a dimension that ends at `end`.
  std::pair<Scalar, Scalar> span(Scalar block, int64_t side, Scalar end) {
    if (side == 0)
      return {b(0), end};
    const Scalar start = block * b(side);
    return {start, (start + b(side)).min(end)};
  }

  Scalar largestInBlock(ArrayRef<Scalar> at) {
    const auto rows = span(at[at.size() - 2], op.getBlock()[0],
                           countRows(b, input, op.getWithin(), at.drop_back(2)));
    const auto columns = span(at.back(), op.getBlock()[1], b.size(input, -1));
    return b.reduce(rows.first, rows.second, b.number(0), [&](Scalar row, Scalar above) {
      return b.reduce(columns.first, columns.second, above, [&](Scalar column, Scalar sofar) {
        return sofar.max(magnitude(b, b.read(input, endingIn(at, {row, column}))));
      });
    });
  }

  /// To an f32 that the scale's type holds.
  Scalar roundScale(Scalar exact) {
    const Type type = getElementTypeOrSelf(op.getScale());
    if (isa<Float8E4M3FNType>(type)) {
      const double least = APFloat::getSmallest(semanticsOf(op.getScale())).convertToDouble();
      return b.widen(
          b.narrow(exact.max(b.number(least)).min(b.number(largestIn(op.getScale()))), type));
    }
    const Scalar normal = exact.max(b.number(kLeastScale));
    if (type.isF32())
      return normal;
    // Any bit that is dropped carries into those that are kept.
    const int kept = int(APFloat::semanticsPrecision(semanticsOf(op.getScale())));
    const int32_t dropped = (1 << (std::numeric_limits<float>::digits - kept)) - 1;
    const Scalar bits = b(arith::BitcastOp::create(b, b.getI32Type(), normal.value));
    const Scalar carried = bits + arith::ConstantIntOp::create(b, dropped, 32);
    const Value power = carried & arith::ConstantIntOp::create(b, ~dropped, 32);
    return b(arith::BitcastOp::create(b, b.getF32Type(), power));
  }

  /// One f32 for each block, unswizzled.
  Value chooseScales() {
    SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), input);
    for (const int64_t dim : {-2, -1}) {
      const int64_t side = op.getBlock()[2 + dim];
      sizes.end()[dim] = (side == 0 ? b(1) : b.size(input, dim).ceilDiv(side)).value;
    }
    const auto rule = sizes.size() == 3 ? Rule::Counts : Rule::ZeroTail;
    const Scalar sound =
        op.getWithin() ? obeysRules(b, op.getWithin(), b.size(input, -2), rule) : b.truth(true);
    return b.generate(b.empty(sizes, b.getF32Type()), [&](const Position &at) {
      const Scalar largest = largestInBlock(at);
      const Scalar scale = roundScale(overFactor(largest, at) / b.number(largestIn(op.getData())));
      return (sound & (largest < b.number(INFINITY))).select(scale, b.number(NAN));
    });
  }

  Value encode(Value scales) {
    return b.generate(b.emptyLike(op.getData()), [&](const Position &at) {
      const Scalar scale = b.read(scales, findBlock(b, at, op.getBlock()));
      const Scalar rows = countRows(b, input, op.getWithin(), ArrayRef(at).drop_back(2));
      auto divide = [&] {
        const double limit = largestIn(op.getData());
        const Scalar value = overFactor(b.read(input, at), at) * (b.number(1) / scale);
        return value.min(b.number(limit)).max(b.number(-limit));
      };
      const Scalar code = b.when((at[at.size() - 2] < rows) & scale.is(scale), divide, b.number(0));
      if (!getElementTypeOrSelf(op.getData()).isInteger())
        return code;
      const Value whole = b(math::RoundEvenOp::create(b, code.value)) + b.number(kUsualZero);
      return b(arith::IndexCastOp::create(b, b.getIndexType(),
                                          arith::FPToUIOp::create(b, b.getI32Type(), whole)));
    });
  }

  Value readSwizzled(Value scales, ArrayRef<Scalar> at) {
    const ArrayRef<Scalar> tile = at.take_back(3);
    const Scalar place = tile[2] / b(gg::kSwizzledBlocks);
    const Scalar row = tile[0] * b(gg::kSwizzledRows) + place % b(kRowsTogether) * b(kRowStep) +
                       place / b(kRowsTogether);
    const Scalar block = tile[1] * b(gg::kSwizzledBlocks) + tile[2] % b(gg::kSwizzledBlocks);
    const Type type = getElementTypeOrSelf(op.getScale());
    return b.when(
        (row < b.size(scales, -2)) & (block < b.size(scales, -1)),
        [&] { return b.narrow(b.read(scales, endingIn(at.drop_back(), {row, block})), type); },
        b.zero(type));
  }

  LoopBuilder &b;
  QuantizeOp op;
  const Value input;
};

} // namespace

Scalar gg::portable::dequantize(LoopBuilder &b, DequantizeOp op, Value code, const Position &at,
                                Scalar group) {
  Position place = findBlock(b, at, op.getBlock());
  if (op.getSwizzled()) {
    const size_t last = place.size() - 1, alongRows = op.getBlock()[0] == 1 ? 1 : 0;
    const Scalar row = place[last - alongRows], block = place[last - 1 + alongRows];
    const Scalar inTile =
        row % b(kRowStep) * b(kRowsTogether) + row % b(gg::kSwizzledRows) / b(kRowStep);
    place = endingIn(place, {row / b(gg::kSwizzledRows), block / b(gg::kSwizzledBlocks),
                             inTile * b(gg::kSwizzledBlocks) + block % b(gg::kSwizzledBlocks)});
  } else if (op.hasScalesForEachGroup()) {
    place.insert(place.begin(), group);
  }
  auto unsignedValue = [&](Value integer) {
    return b(arith::UIToFPOp::create(b, b.getF32Type(), integer));
  };
  const Scalar unscaled =
      !code.getType().isInteger()
          ? b.widen(code)
          : unsignedValue(code) - (op.getZero() ? unsignedValue(b.element(op.getZero(), place))
                                                : b.number(kUsualZero));
  const Scalar value = unscaled * b.read(op.getScale(), place);
  if (!op.getFactor())
    return value;
  const ArrayRef<int64_t> parts = op.getFactor().getType().getShape();
  Position part = {parts[0] == 1 ? b(0) : group};
  for (size_t dim = 1; dim < parts.size(); ++dim)
    part.push_back(parts[dim] == 1 ? b(0) : at[dim] / b(op.getType().getDimSize(dim) / parts[dim]));
  return value * b.read(op.getFactor(), part);
}

Values gg::portable::express(LoopBuilder &b, DequantizeOp op) {
  // Without its matmuls, only its sizes can be asked for.
  if (op.needsOffsets())
    return {b.emptyLike(op)};
  return {b.map(op.getData(), b.emptyLike(op), [&](const Position &at, ValueRange codes) {
    return dequantize(b, op, codes[0], at, at[0]);
  })};
}

Values gg::portable::express(LoopBuilder &b, QuantizeOp op) { return Quantizer(b, op).run(); }

/// Part `p` of P has the rows `p`, `p + P` and so on.
Values gg::portable::express(LoopBuilder &b, AmaxOp op) {
  const Value input = op.getInput();
  const int64_t parts = op.getType().getShape().back();
  return {b.generate(b.emptyLike(op), [&](const Position &at) {
    const ArrayRef<Scalar> stack = ArrayRef(at).drop_back();
    const Scalar rows = (countRows(b, input, op.getWithin(), stack) - at.back())
                            .ceilDiv(std::max<int64_t>(parts, 1));
    const Scalar largest = b.reduce(b(0), rows, b.number(0), [&](Scalar turn, Scalar above) {
      return b.reduce(b(0), b.size(input, -1), above, [&](Scalar column, Scalar sofar) {
        Position place(stack);
        place.append({turn * b(parts) + at.back(), column});
        const Scalar value = magnitude(b, b.read(input, place));
        return (value < b.number(INFINITY)).select(sofar.max(value), sofar);
      });
    });
    return (largest / b.number(op.getDivisor().convertToFloat())).max(b.number(kLeastScale));
  })};
}
