//===- Scales.cpp - Scales that are applied past the copy -----------------===//

#include "Scales.h"

#include "Codes.h"
#include "Folds.h"
#include "gg/Target/Staging.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using namespace gg::tile;
using Plane = SharedBuffer::Plane;

/// Spare threads repeat the last row. Where a row takes several loads, neighbours share them, so
/// that each load of a warp meets fewer lines of the cache.
void ScaleCopy::dealRows(int count, Int thread, int threads) {
  const Value scale = window.buffer.getDefiningOp<ScaledOp>().getScale();
  const bool whole = layout.forColumns || layout.tiled || layout.has(Plane::Passes) ||
                     getContiguousDim(scale.getType()) == axis;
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
  return int(window.buffer.getDefiningOp<ScaledOp>().getBlock()[1 - axis]);
}

Offset ScaleCopy::placeOf(int first, int index) const {
  return along(axis, first, index * blockDepth());
}

/// Moves what makes a value out of a loop, as far as it is the same in every step. A list of rows
/// is never written, so its entries are too.
static bool hoist(Value value, scf::ForOp loop, Value list) {
  if (loop.isDefinedOutsideOfLoop(value))
    return true;
  Operation *op = value.getDefiningOp();
  auto load = dyn_cast_if_present<GlobalLoadOp>(op);
  if (!op || op->getNumRegions() > 0 || !(load ? load.getBuffer() == list : isPure(op)) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) { return hoist(operand, loop, list); }))
    return false;
  op->moveBefore(loop);
  return true;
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
        if (auto loop = dyn_cast<scf::ForOp>(e.getBlock()->getParentOp()->getParentOp());
            loop && window.rows())
          hoist(address.own[1 - window.contiguous()], loop, window.rows());
        fetched.push_back(address.load(e, length));
      }
    }
  }
  return fetched;
}

/// At an offset from the thread's first scale of its row `number`.
void ScaleCopy::write(Value slot, size_t number, int offset, Value values) {
  const auto count = int(cast<VectorType>(values.getType()).getNumElements());
  const int length = layout.forColumns ? 1
                     : layout.tiled    ? kSwizzledBlocks
                                       : std::min(count, kVectorBytes / layout.offsetOf(0, 1));
  const auto [own, first] = rows[number];
  const Int start = layout.addressOf(e, slot, own) + e(firstBlock) * layout.offsetOf(0, 1);
  for (int index = 0; index < count; index += length)
    e.make<SharedStoreOp>(e.slice(values, index, length),
                          start + (offset + layout.offsetOf(first + shift, index)));
}

/// From f32. An infinite scale has no rest.
void ScaleCopy::putScales(Value slot, size_t number, int offset, Value values) {
  const Value rounded = e.round(values, layout.element);
  write(slot, number, offset, rounded);
  if (!layout.has(Plane::Rests))
    return;
  const Value rests = e.make<arith::SubFOp>(values, e.round(rounded, e.getF32Type()));
  const Value known = e.make<arith::CmpFOp>(arith::CmpFPredicate::ORD, rests, rests);
  write(
      slot, number, offset + layout.offsetOf(Plane::Rests),
      e.round(e.make<arith::SelectOp>(known, rests, e.number(rests.getType(), 0)), layout.element));
}

void ScaleCopy::putFolded(Value slot, ArrayRef<Value> stored, Value unit) {
  const int together = std::min(blocks, kPromotionDepth / blockDepth()), inRow = blocks / together;
  Values bytes;
  for (int index = 0; index < blocks; ++index)
    bytes.push_back(
        e.splat(e.make<arith::ExtSIOp>(
                    e.getI8Type(), isInside(e, window, {e(0), e(0)}, placeOf(0, index), 1 - axis)),
                1));
  SmallVector<ScaleRun> runs;
  for (auto [row, scales] : llvm::zip(rows, stored)) {
    const Bool exists =
        isInside(e, window, along<Value>(axis, row.first, e(0)), placeOf(row.second, 0), axis);
    for (int first = 0; first < blocks; first += together) {
      const Type mask = e.getIntegerType(8 * together);
      const Value alongK = e.join(ArrayRef(bytes).slice(first, together));
      const Value inside =
          e.make<arith::SelectOp>(exists, e.reinterpret(alongK, mask), e.number(mask, 0));
      runs.push_back({e.slice(scales, first, together), e.reinterpret(inside, alongK.getType())});
    }
  }
  const Type type = getElementTypeOrSelf(window.buffer.getDefiningOp<ScaledOp>().getScale());
  foldScales(e, runs, type, unit, [&](size_t run, Value scales, Value passes) {
    const int offset = layout.offsetOf(0, int(run % inRow) * together);
    putScales(slot, run / inRow, offset, scales);
    write(slot, run / inRow, offset + layout.offsetOf(Plane::Passes), passes);
  });
}

/// Pairs of bytes join as halves, in one instruction.
static Value joinRuns(Emitter &e, ArrayRef<Value> runs) {
  if (runs.front().getType() != VectorType::get(2, e.getI8Type()))
    return e.join(runs);
  const Value halves = e.join(llvm::map_to_vector(
      runs, [&](Value run) { return e.reinterpret(run, VectorType::get(1, e.getI16Type())); }));
  return e.reinterpret(halves, VectorType::get(2 * int64_t(runs.size()), e.getI8Type()));
}

void ScaleCopy::put(ArrayRef<Value> fetched, Value slot, ValueRange factors) {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  const Type stored = getElementTypeOrSelf(view.getScale());
  auto takeRow = [&](Value grid) {
    const size_t runs = blocks / std::min(blocks, vectorLength(grid));
    return joinRuns(e, std::exchange(fetched, fetched.drop_front(runs)).take_front(runs));
  };
  // The rows of a folded operand share a unit, and the other operand's scales take it along.
  Value unit;
  if (!factors.empty() && (layout.has(Plane::Passes) || layout.has(Plane::Bare)))
    factors = unit = chooseUnit(e, factors[0]);

  Values unfolded;
  for (size_t number = 0; number < rows.size(); ++number) {
    const Value raw = takeRow(view.getScale());
    if (layout.has(Plane::Passes)) {
      unfolded.push_back(raw);
    } else if (!layout.element.isF32() && stored.getIntOrFloatBitWidth() == 8) {
      write(slot, number, 0, stored == layout.element ? raw : prepareScales(e, raw, view));
    } else if (stored == layout.element && !stored.isF32()) {
      write(slot, number, 0, raw);
    } else {
      const Value values = decode(e, raw, stored);
      if (layout.has(Plane::Bare))
        write(slot, number, layout.offsetOf(Plane::Bare), values);
      if (factors.empty())
        putScales(slot, number, 0, values);
      for (auto [part, factor] : llvm::enumerate(factors))
        write(slot, number, int(part) * layout.planeBytes,
              e.make<arith::MulFOp>(values, e.splat(factor, blocks)));
    }
  }
  if (!unfolded.empty())
    putFolded(slot, unfolded, unit);
  for (size_t number = 0; view.getZero() && number < rows.size(); ++number)
    write(slot, number, layout.offsetOf(Plane::Zeros),
          prepareZeros(e, takeRow(view.getZero()), layout.element));
}

void gg::tile::distributeLoadScale(LoadScaleOp op) {
  Emitter e(op);
  const Address address =
      locateScale(e, op.getWindow(), {e(0), e(0)}, {int(op.getRow()), int(op.getColumn())});
  const Value scale = decode(e, address.load(e, 1), getElementTypeOrSelf(address.buffer));
  replace(op, e.make<vector::ExtractOp>(scale, 0).getResult());
}

Promoter::Promoter(Emitter &e, SharedDotOp op, const SumsLayout &layout, int number)
    : e(e), op(op), teams(*getTeamLayout(op.getType())), layout(layout), origin(layout.origin(e)),
      number(number) {}

/// Null if the operand has no such scales.
Value Promoter::read(int axis, Offset element) {
  const int row = element[axis];
  if (!op.scalesSums(axis))
    return axis == teams.rowAxis() ? units[row / 8 % 2] : Value();
  const ScaleLayout scales(op.getScales(axis));
  const Steps registers = orient(teams.instruction->d.registerBits, teams.rowAxis());
  int length = scales.forColumns ? 4 : 1;
  while (scales.alike == 1 && scales.count == 1 && length < 4 &&
         llvm::is_contained(registers, along(axis, length, 0)))
    length *= 2;
  // The part is that of the team's instruction.
  const int strip = scales.parts > 1 ? element[1 - axis] / teams.span(1 - axis) : 0;
  const int offset = scales.offsetOf(row, number) +
                     (hasUnits() && scales.has(Plane::Bare) ? scales.offsetOf(Plane::Bare) : 0);
  const int index = offset / 4 % length, first = offset - 4 * index;
  Value &run = loaded[{axis, strip * scales.slotBytes + first}];
  if (!run) {
    Int address = scales.addressOf(e, op.getSlot(), origin[axis]);
    if (scales.parts > 1)
      address = address + (teamStart(e, teams, 1 - axis) + strip * teams.span(1 - axis)) /
                              (teams.tile[1 - axis] / scales.parts) * scales.planeBytes;
    run = e.make<SharedLoadOp>(VectorType::get(length, e.getF32Type()), address + first);
  }
  Value &scale = elements[{run, index}];
  if (!scale)
    scale = e.make<vector::ExtractOp>(run, index);
  return scale;
}

Values Promoter::scalesOf(Offset position) {
  Values scales;
  for (const Offset element : layout.piece(origin, position).elements) {
    const Value lhs = read(0, element), rhs = read(1, element);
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
