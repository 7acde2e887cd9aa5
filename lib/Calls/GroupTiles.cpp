//===- GroupTiles.cpp - Scales that were swizzled group by group ----------===//
//
// Where a group's tiles lie depends on the offsets. One kernel finds that for each position of the
// dimension that they divide, and a second gathers the scales.
//
//===----------------------------------------------------------------------===//

#include "Maps.h"
#include "Recipes.h"
#include "gg/Target/Staging.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;

namespace {

constexpr int kTile = kSwizzledRows * kSwizzledBlocks;

/// Within a tile.
Index offsetOfRow(Index row) { return row % 32 * 16 + row % kSwizzledRows / 32 * kSwizzledBlocks; }

/// A position's group.
struct Group {
  /// The tiles of earlier groups and its own, along the divided dimension.
  Index before, tiles, start;
};

/// `unit` offsets make a position, and `side` positions a tile.
Group locate(MapBuilder &b, Index position, int64_t unit, int64_t side) {
  const Value zero = position.like(0);
  auto loop = scf::ForOp::create(b, zero, b.sizeOf(0), position.like(1),
                                 ValueRange{zero, zero, zero, zero});
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  auto carried = [&](int number) { return Index{b, loop.getRegionIterArg(number)}; };
  const Index before = carried(0), tiles = carried(1), start = carried(2), previous = carried(3);
  const Index end = (b.toIndex(b.read(0, loop.getInductionVar())) + (unit - 1)) / unit;
  const Index own = (end - previous + (side - 1)) / side;
  const Value within = position < end;
  scf::YieldOp::create(b, ValueRange{b.choose(within, before, before + own),
                                     b.choose(position < previous, tiles, own),
                                     b.choose(within, start, end), end});
  return {{b, loop.getResult(0)}, {b, loop.getResult(1)}, {b, loop.getResult(2)}};
}

} // namespace

Tensor calls::unswizzleGroups(Planner &planner, const Tensor &tiles, const Division &division,
                              int64_t rows, int64_t blocks, int64_t blockK) {
  const bool alongK = division.alongK;
  const StringRef ragged = alongK ? "B" : "R";
  // The tiles along the other dimension.
  const int64_t other = alongK ? llvm::divideCeilSigned(rows, kSwizzledRows)
                               : llvm::divideCeilSigned(blocks, kSwizzledBlocks);
  // Each position's first scale, and the distance from one of its tiles to the next.
  const Tensor firsts = planner.temporary(GG_I64, {alongK ? blocks : rows}),
               steps = planner.temporary(GG_I64, firsts.shape);
  Function finding = {"locate",
                      {rowsOf(division.offsets, "G", "")},
                      {rowsOf(firsts, ragged, ragged), rowsOf(steps, ragged, ragged)}};
  finding.key << alongK << other << blockK;
  launchMap(planner, finding, [&](MapBuilder &b) {
    const Index position = b.position(0);
    const int64_t side = alongK ? kSwizzledBlocks : kSwizzledRows;
    const Group place = locate(b, position, alongK ? blockK : 1, side);
    const Index inner = position - place.start;
    const Index first = alongK
                            ? (place.before * other + inner / side) * kTile + inner % side
                            : (place.before + inner / side) * (other * kTile) + offsetOfRow(inner);
    auto stored = [&](Index value) -> Value {
      return arith::IndexCastOp::create(b, b.getI64Type(), value.value);
    };
    return Values{stored(first), stored(alongK ? place.tiles * kTile : position.like(kTile))};
  });

  Tensor plain = planner.temporary(GG_BYTE, {rows, blocks}), bytes = tiles;
  bytes.type = GG_BYTE;
  const int nan = tiles.type == GG_E4M3_FNUZ ? 0x80 : 0xFF;
  Function gathering = {
      "unswizzle",
      {rowsOf(bytes, "S", "S"), rowsOf(firsts, ragged, ragged), rowsOf(steps, ragged, ragged)},
      {{plain, {false, kAligned}, "RB", ragged}}};
  gathering.key << alongK << nan;
  launchMap(planner, gathering, [&](MapBuilder &b) {
    const Index row = b.position(0), block = b.position(1), position = alongK ? block : row;
    const Index first = b.toIndex(b.read(1, position));
    const Index at =
        alongK ? first + row / kSwizzledRows * b.toIndex(b.read(2, position)) + offsetOfRow(row)
               : first + block / kSwizzledBlocks * kTile + block % kSwizzledBlocks;
    return Values{arith::SelectOp::create(b, at < b.sizeOf(0) / kTile * kTile, b.read(0, at),
                                          arith::ConstantIntOp::create(b, int8_t(nan), 8))};
  });
  plain.type = tiles.type;
  return plain;
}
