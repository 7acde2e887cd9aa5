//===- Scales.cpp - Scales that are applied past the copy -----------------===//

#include "Scales.h"

#include "Codes.h"
#include "Folds.h"
#include "gg/Target/Staging.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using namespace gg::tile;
using Plane = SharedBuffer::Plane;

/// From a step's scale and the next one's. Each is a power of two, which has its sign, times a rest
/// from 1 to 2. The sums pass from units of one rest to those of the other, so they never exceed
/// their true size. A scale that is not normal has no rest.
static Value makeRatios(Emitter &e, Value scales) {
  constexpr int kExponent = 0x7f800000;
  const auto type = VectorType::get(2, e.getI32Type());
  const Value bits = e.reinterpret(scales, type);
  auto masked = [&](int32_t mask) -> Value {
    return e.make<arith::AndIOp>(bits, e.number(type, mask));
  };
  auto differs = [&](Value words, int32_t from) -> Value {
    return e.make<arith::CmpIOp>(arith::CmpIPredicate::ne, words, e.number(type, from));
  };
  const Value usual =
      e.make<arith::AndIOp>(differs(masked(kExponent), kExponent), differs(masked(kExponent), 0));
  const Value power = e.bitsAs(masked(kExponent | INT32_MIN), e.getF32Type());
  const Value rests = e.make<arith::SelectOp>(usual, e.make<arith::DivFOp>(scales, power),
                                              e.number(scales.getType(), 1));
  const Value folded = e.round(e.make<arith::SelectOp>(usual, power, scales), e.getBF16Type());
  return e.join(
      {e.reinterpret(e.gather({{folded, 0}, {folded, 0}}), VectorType::get(1, e.getF32Type())),
       e.make<arith::DivFOp>(e.slice(rests, 0, 1), e.slice(rests, 1, 1))});
}

/// Spare threads repeat the last row. Where a row takes several loads, neighbours share them, so
/// that each load of a warp meets fewer lines of the cache.
void ScaleCopy::dealRows(int count, Int thread, int threads) {
  const Value scale = window.buffer.getDefiningOp<ScaledOp>().getScale();
  const bool whole =
      ratios || layout.has(Plane::Passes) || getContiguousDim(scale.getType()) == axis;
  blocks = whole ? layout.count : std::max(vectorLength(scale), layout.count / threads);
  const int across = layout.count / blocks;
  firstBlock = thread % across * blocks;
  thread = thread / across, threads /= across;

  const int stored = int(llvm::divideCeil(count, layout.alike));
  const Value own = thread * layout.alike;
  for (int first = 0; first < stored; first += threads)
    rows.emplace_back(first + threads <= stored ? own
                                                : thread.min(stored - first - 1) * layout.alike,
                      first * layout.alike);
}

int ScaleCopy::vectorLength(Value grid) const {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  const int aligned = getAlignedLength(grid);
  if (view.getSwizzled())
    return view.getBlock()[axis] == 1 ? std::min({aligned, window.multiple, kSwizzledBlocks}) : 1;
  return getContiguousDim(grid.getType()) == axis ? 1 : std::min(aligned, window.multiple);
}

int ScaleCopy::blockDepth() const {
  return ratios ? step : int(window.buffer.getDefiningOp<ScaledOp>().getBlock()[1 - axis]);
}

Offset ScaleCopy::placeOf(int first, int index) const {
  return along(axis, first, index * blockDepth());
}

/// Each row's scales, and then each row's zeros.
Values ScaleCopy::fetch() {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  Values fetched;
  for (const Value grid : {Value(view.getScale()), Value(view.getZero())}) {
    const int length = grid ? std::min(blocks, vectorLength(grid)) : 0;
    for (auto [own, first] : rows) {
      for (int index = 0; grid && index < blocks; index += length) {
        Address address =
            locateScale(e, window, along<Value>(axis, own, e(firstBlock) * blockDepth()),
                        placeOf(first, index));
        address.buffer = grid;
        fetched.push_back(address.load(e, length));
      }
    }
  }
  return fetched;
}

void ScaleCopy::write(Value slot, size_t number, int plane, Value values) {
  const int length = std::min(blocks, kVectorBytes / layout.offsetOf(0, 1));
  const auto [own, first] = rows[number];
  const Int start = layout.addressOf(e, slot, own) + e(firstBlock) * layout.offsetOf(0, 1);
  for (int index = 0; index < blocks; index += length)
    e.make<SharedStoreOp>(e.slice(values, index, length),
                          start + (plane + layout.offsetOf(first + shift, index)));
}

/// From f32. An infinite scale has no rest.
void ScaleCopy::putScales(Value slot, size_t number, Value values) {
  const Value rounded = e.round(values, layout.element);
  write(slot, number, 0, rounded);
  if (!layout.has(Plane::Rests))
    return;
  const Value rests = e.make<arith::SubFOp>(values, e.round(rounded, e.getF32Type()));
  const Value known = e.make<arith::CmpFOp>(arith::CmpFPredicate::ORD, rests, rests);
  write(
      slot, number, layout.offsetOf(Plane::Rests),
      e.round(e.make<arith::SelectOp>(known, rests, e.number(rests.getType(), 0)), layout.element));
}

Value ScaleCopy::findInside(size_t number) {
  const auto [own, first] = rows[number];
  Values inside;
  for (int index = 0; index < blocks; ++index)
    inside.push_back(
        e.splat(isInside(e, window, along<Value>(axis, own, e(0)), placeOf(first, index)), 1));
  return e.join(inside);
}

void ScaleCopy::put(ArrayRef<Value> fetched, Value slot, Value factor) {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  const Type stored = getElementTypeOrSelf(view.getScale());
  auto takeRow = [&](Value grid) {
    const size_t runs = blocks / std::min(blocks, vectorLength(grid));
    return e.join(std::exchange(fetched, fetched.drop_front(runs)).take_front(runs));
  };
  // The rows of a folded operand share a unit, and the other operand's scales take it along.
  if (factor && (layout.has(Plane::Passes) || layout.has(Plane::Bare)))
    factor = chooseUnit(e, factor);

  SmallVector<RowScales> unfolded;
  for (size_t number = 0; number < rows.size(); ++number) {
    const Value raw = takeRow(view.getScale());
    if (layout.has(Plane::Passes)) {
      unfolded.push_back({raw, findInside(number)});
    } else if (!layout.element.isF32() && stored.getIntOrFloatBitWidth() == 8) {
      write(slot, number, 0, stored == layout.element ? raw : prepareScales(e, raw, view));
    } else if (stored == layout.element && !stored.isF32()) {
      write(slot, number, 0, raw);
    } else {
      Value values = decode(e, raw, stored);
      if (layout.has(Plane::Bare))
        write(slot, number, layout.offsetOf(Plane::Bare), values);
      if (factor)
        values = e.make<arith::MulFOp>(values, e.splat(factor, blocks));
      putScales(slot, number, ratios ? makeRatios(e, values) : values);
    }
  }
  if (!unfolded.empty()) {
    for (auto [number, row] : llvm::enumerate(foldScales(e, unfolded, stored, factor))) {
      putScales(slot, number, row.scales);
      write(slot, number, layout.offsetOf(Plane::Passes), row.passes);
    }
  }
  for (size_t number = 0; view.getZero() && number < rows.size(); ++number)
    write(slot, number, layout.offsetOf(Plane::Zeros),
          prepareZeros(e, takeRow(view.getZero()), layout.element));
}

void gg::tile::distributeLoadScale(LoadScaleOp op) {
  Emitter e(op);
  const Address address = locateScale(e, op.getWindow(), {e(0), e(0)}, {0, 0});
  const Value scale = decode(e, address.load(e, 1), getElementTypeOrSelf(address.buffer));
  replace(op, e.make<vector::ExtractOp>(scale, 0).getResult());
}

Promoter::Promoter(Emitter &e, SharedDotOp op, const SumsLayout &layout)
    : e(e), op(op), teams(*getTeamLayout(op.getType())), layout(layout), origin(layout.origin(e)) {}

/// Null if the operand has no such scales.
Value Promoter::read(int axis, int row) {
  const Value stages = op.getScales(axis);
  if (!op.scalesSums(axis))
    return axis == teams.rowAxis() ? units[row / 8 % 2] : Value();
  const ScaleLayout scales(stages);
  row -= row % scales.alike;
  if (loaded.count({axis, row}) == 0) {
    const Steps registers = orient(teams.instruction->d.registerBits, teams.rowAxis());
    int length = 1;
    while (scales.alike == 1 && length < 4 && llvm::is_contained(registers, along(axis, length, 0)))
      length *= 2;
    const int first = row - row % length;
    const Int address = scales.addressOf(e, op.getSlot(), origin[axis]) +
                        (scales.offsetOf(first, 0) +
                         (units[0] && scales.has(Plane::Bare) ? scales.offsetOf(Plane::Bare) : 0));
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
