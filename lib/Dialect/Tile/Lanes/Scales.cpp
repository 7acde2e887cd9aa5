//===- Scales.cpp - Scales that are applied past the copy -----------------===//

#include "Scales.h"

#include "Unpack.h"
#include "gg/Target/Staging.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using namespace gg::tile;

/// From a step's scale and the next one's. Each is a power of two, which has its sign and is any
/// zero, infinity or NaN, times a rest. The sums pass from units of one rest to those of the other.
static Value makeRatios(Emitter &e, Value scales) {
  // Below this exponent, the least code times the power would be a subnormal bf16.
  constexpr int kLeastPower = 11 << 23, kExponent = 0x7f800000;
  const auto type = VectorType::get(2, e.getI32Type());
  const Value bits = e.reinterpret(scales, type);
  auto masked = [&](int32_t mask) -> Value {
    return e.make<arith::AndIOp>(bits, e.number(type, mask));
  };
  auto differs = [&](Value words, int32_t from) -> Value {
    return e.make<arith::CmpIOp>(arith::CmpIPredicate::ne, words, e.number(type, from));
  };
  const Value usual =
      e.make<arith::AndIOp>(differs(masked(kExponent), kExponent), differs(masked(INT32_MAX), 0));
  const Value power = e.bitsAs(
      e.make<arith::OrIOp>(e.make<arith::MaxUIOp>(masked(kExponent), e.number(type, kLeastPower)),
                           masked(INT32_MIN)),
      e.getF32Type());
  const Value rests = e.make<arith::SelectOp>(usual, e.make<arith::DivFOp>(scales, power),
                                              e.number(scales.getType(), 1));
  const Value folded = e.round(e.make<arith::SelectOp>(usual, power, scales), e.getBF16Type());
  return e.join(
      {e.reinterpret(e.gather({{folded, 0}, {folded, 0}}), VectorType::get(1, e.getF32Type())),
       e.make<arith::DivFOp>(e.slice(rests, 0, 1), e.slice(rests, 1, 1))});
}

/// Spare threads repeat the last row.
void ScaleCopy::dealRows(int count, Int thread, int threads) {
  const int stored = int(llvm::divideCeil(count, layout.alike));
  const Value own = thread * layout.alike;
  for (int first = 0; first < stored; first += threads)
    rows.emplace_back(first + threads <= stored ? own
                                                : thread.min(stored - first - 1) * layout.alike,
                      first * layout.alike);
}

int ScaleCopy::vectorLength() const {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  const Value scale = view.getScale();
  const int aligned = getAlignedLength(scale);
  if (view.getSwizzled())
    return view.getBlock()[axis] == 1 ? std::min({aligned, window.multiple, kSwizzledBlocks}) : 1;
  return getContiguousDim(scale.getType()) == axis ? 1 : std::min(aligned, window.multiple);
}

Values ScaleCopy::fetch() {
  const int block =
      ratios ? step : int(window.buffer.getDefiningOp<ScaledOp>().getBlock()[1 - axis]);
  const int length = vectorLength();
  Values fetched;
  for (auto [own, first] : rows)
    for (int index = 0; index < layout.count; index += length)
      fetched.push_back(
          locateScale(e, window, along<Value>(axis, own, e(0)), along(axis, first, index * block))
              .load(e, length));
  return fetched;
}

void ScaleCopy::put(ArrayRef<Value> fetched, Value slot, Value factor) {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  const Type stored = getElementTypeOrSelf(view.getScale());
  const int bytes = layout.rowBytes() / layout.count;
  const int length = std::min(layout.count, kVectorBytes / bytes);
  const size_t runs = fetched.size() / rows.size();
  for (auto [number, row] : llvm::enumerate(rows)) {
    const Value raw = e.join(fetched.slice(number * runs, runs));
    Value values = ratios                     ? makeRatios(e, raw)
                   : stored == layout.element ? raw
                                              : prepareScales(e, raw, view);
    if (factor)
      values = e.make<arith::MulFOp>(values, e.make<vector::BroadcastOp>(values.getType(), factor));
    const Int own = layout.addressOf(e, slot, row.first);
    for (int index = 0; index < layout.count; index += length)
      e.make<SharedStoreOp>(e.slice(values, index, length),
                            own + layout.offsetOf(row.second + shift, index));
  }
}

void gg::tile::distributeLoadScale(LoadScaleOp op) {
  Emitter e(op);
  const Value scale = locateScale(e, op.getWindow(), {e(0), e(0)}, {0, 0}).load(e, 1);
  replace(op, e.make<vector::ExtractOp>(scale, 0).getResult());
}

Promoter::Promoter(Emitter &e, SharedDotOp op, const SumsLayout &layout)
    : e(e), op(op), teams(*getTeamLayout(op.getType())), layout(layout), origin(layout.origin(e)) {}

/// Null if the operand has no such scales.
Value Promoter::read(int axis, int row) {
  const Value stages = op.getScales(axis);
  if (!op.scalesSums(axis))
    return {};
  const ScaleLayout scales(stages);
  row -= row % scales.alike;
  if (loaded.count({axis, row}) == 0) {
    const Steps registers = orient(teams.instruction->d.registerBits, teams.rowAxis());
    int length = 1;
    while (scales.alike == 1 && length < 4 && llvm::is_contained(registers, along(axis, length, 0)))
      length *= 2;
    const int first = row - row % length;
    const Int address = scales.addressOf(e, op.getSlot(), origin[axis]) + scales.offsetOf(first, 0);
    const Value run = e.make<SharedLoadOp>(VectorType::get(length, e.getF32Type()), address);
    for (int index = 0; index < length; ++index)
      loaded[{axis, first + index}] = e.make<vector::ExtractOp>(run, index);
  }
  return loaded[{axis, row}];
}

Values Promoter::scalesOf(Offset position) {
  Values scales;
  for (const Offset element : layout.piece(origin, position).elements) {
    const Value lhs = read(0, element[0]), rhs = read(1, element[1]);
    Value &product = products[{lhs, rhs}];
    if (!product) {
      product = e.number(e.getF32Type(), op.getFactor());
      for (const Value scale : {lhs, rhs})
        if (scale)
          product = e.createOrFold<arith::MulFOp>(scale, product);
    }
    scales.push_back(product);
  }
  return scales;
}

Value Promoter::add(Offset position, Value part, Value sums) {
  const Value scales = e.make<vector::FromElementsOp>(part.getType(), scalesOf(position));
  return e.make<vector::FMAOp>(part, scales, sums);
}

Rescaler::Rescaler(Emitter &e, SharedDotOp op, int row) : e(e) {
  const SumsLayout layout(op.getType());
  const int axis = layout.teams.rowAxis();
  const ScaleLayout scales(op.getScales(axis));
  const Int start =
      scales.addressOf(e, op.getSlot(), e(layout.origin(e)[axis]) + row * layout.teams.span(axis));
  for (const int half : {0, 1})
    words[half] = half == 1 && scales.alike > 8
                      ? words[0]
                      : e.make<SharedLoadOp>(VectorType::get(2, e.getF32Type()),
                                             start + scales.offsetOf(8 * half, 0));
}

Value Rescaler::fold(Value fragment) const {
  const Value powers = e.gather({{words[0], 0}, {words[1], 0}, {words[0], 0}, {words[1], 0}});
  return e.make<arith::MulFOp>(fragment, e.reinterpret(powers, fragment.getType()));
}

/// Within a block of scales, and between powers of two, there is nothing to do.
Values Rescaler::rescale(const Values &sums) const {
  const Value ratios = e.gather({{words[0], 1}, {words[0], 1}, {words[1], 1}, {words[1], 1}});
  auto differs = [&](int half) {
    return ~e.toWord(e.make<vector::ExtractOp>(words[half], 1)).is(llvm::bit_cast<int32_t>(1.0F));
  };
  return e.choose(
      differs(0) | differs(1),
      [&] {
        return llvm::map_to_vector(
            sums, [&](Value sum) -> Value { return e.make<arith::MulFOp>(sum, ratios); });
      },
      [&] { return sums; });
}
