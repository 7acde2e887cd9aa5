//===- Schedule.cpp - Dealing out tiles on the device ---------------------===//
//
// Tiles are numbered group by group, and each cluster of blocks takes every n-th. There is no
// set-up kernel, no workspace and no atomic counter, so a launch depends on nothing before it.
//
//===----------------------------------------------------------------------===//

#include "CheckOffsets.h"
#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"
#include "gg/Runtime/LaunchPlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg::tile {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;

namespace {

/// A stretch of the ragged axis.
struct Span {
  Int begin, length;
};

class Scheduler {
public:
  Scheduler(ForTilesOp op, const gg::Config &config)
      : op(op), config(config), e(op), tall(op.getPairedAxis()), wide(1 - tall),
        lanes(config.target->warpLanes), lane(e.id(IdKind::Lane)), groups(e(op.getGroups())),
        clusters(e.id(IdKind::Blocks) / config.cluster),
        tallTiles(extent(tall).ceilDiv(config.tile[tall] * config.cluster)) {}

  void run() {
    if (config.rounds == 1)
      dealGroups(firstTile(), [&](Int) { return e.truth(true); });
    else
      e.when(groups > 0, [&] { dealInRounds(); });
    op.erase();
  }

private:
  Int extent(int axis) { return e(axis == 0 ? op.getRows() : op.getColumns()); }

  /// Consecutive blocks go to different caches in turn. Give each cache consecutive tiles instead.
  Int firstTile() {
    const Int cluster = e.id(IdKind::Block) / config.cluster;
    const int caches = config.band > 1 ? config.target->caches : 1;
    if (caches == 1)
      return cluster;
    const Int cache = cluster % caches;
    return cache * (clusters / caches) + cache.min(clusters % caches) + cluster / caches;
  }

  /// Each round takes the groups of one size class, from four times the mean down. Every block
  /// then gets a like share of long sums and of short ones.
  void dealInRounds() {
    const Int mean = (e.read(op.getDivider(), groups - 1) / groups).min(gg::kMaxExtent / 4);
    const Values initial = {firstTile(), mean * 4, e(gg::kMaxExtent + 1)};
    e.loop(0, config.rounds, 1, initial, [&](Int round, ValueRange state) -> Values {
      const Int least = e.select(round.is(config.rounds - 1), 0, state[1]);
      const Int next = dealGroups(
          e(state[0]), [&](Int length) { return (length >= least) & (length < state[2]); });
      return {next, least - least / 3, least};
    });
  }

  Span spanOf(Int group) {
    if (!op.getDivider())
      return {e(0), extent(wide)};
    const Int end = e.read(op.getDivider(), group);
    if (op.getCounts())
      return {e(0), end};
    const Int begin = e.select(group > 0, e.read(op.getDivider(), (group - 1).max(0)), 0);
    return {begin, end - begin};
  }

  Int wideTiles(Int length) {
    return (op.getTokenAxis() ? length : extent(wide)).ceilDiv(config.tile[wide]);
  }

  Int fromLane(Int value, Term source) {
    return lanes == 1 ? value : e.shuffle(value, source, true);
  }

  /// Runs this block's tiles of the groups that are `taken`, from tile `first` on. Returns how far
  /// its next tile lies past their last.
  Int dealGroups(Int first, function_ref<Bool(Int)> taken) {
    return e(e.loop(0, groups, lanes, {first}, [&](Int base, ValueRange next) -> Values {
      const Span span = spanOf((base + lane).min(groups - 1));
      const Bool counted = (base + lane < groups) & taken(span.length);
      const Int tiles = e.select(counted, wideTiles(span.length) * tallTiles, 0);
      const Int past = e.runningSum(tiles, lane, lanes), total = fromLane(past, lanes - 1);
      return {e.advance(next[0], total, clusters, [&](Int index) {
        const Int owner = lanes == 1 ? e(0) : e(e.make<FirstLaneOp>(index < past).getResult());
        const Span owned = {fromLane(span.begin, owner), fromLane(span.length, owner)};
        runTile(base + owner, owned, index - fromLane(past - tiles, owner));
      }) - total};
    })[0]);
  }

  /// The start and the width of tile `index` of the `count` that cover `length` rows.
  Span cut(Int length, Int index, Int count) {
    const int size = config.tile[wide], step = int(op.getStep().value_or(size));
    const Int units = length.ceilDiv(step);
    if (op.getCut() == Cut::Fixed)
      return {index * size, (units * step - index * size).min(size)};
    if (op.getCut() == Cut::Equal) {
      const Int width = units.ceilDiv(count) * step;
      return {index * width, width};
    }
    const Int each = units / count, wider = units - each * count;
    return {(index * each + index.min(wider)) * step,
            (each + e.select(index < wider, 1, 0)) * step};
  }

  /// Within a group, a band of tiles along the wide axis is walked for each tall one, so that
  /// the blocks that run at one time share both operands in the cache.
  void runTile(Int group, Span span, Int index) {
    const Int across = wideTiles(span.length), bandTiles = tallTiles * config.band;
    const Int bandStart = index / bandTiles * config.band, inBand = index % bandTiles;
    const Int bandWidth = (across - bandStart).min(config.band);
    const Int column = bandStart + inBand % bandWidth;
    const Int row = inBand / bandWidth * config.cluster + e.id(IdKind::Block) % config.cluster;

    std::array<Value, 3> start = {Value(), Value(), e(0)};
    start[tall] = row * config.tile[tall];
    Value end = span.begin + span.length, width = e(config.tile[wide]);
    if (op.getTokenAxis()) {
      const Span piece = cut(span.length, column, across);
      start[wide] = span.begin + piece.begin;
      end = (e(start[wide]) + piece.length).min(end);
      width = piece.length;
    } else {
      start[wide] = column * config.tile[wide];
      start[2] = span.begin;
    }
    e.make<WorkOp>(Values{group, start[0], start[1], start[2], end, width}, Axis(tall))
        .getRegion()
        .takeBody(op.getRegion());
  }

  ForTilesOp op;
  const gg::Config &config;
  Emitter e;
  /// A cluster's blocks lie along the tall axis; a tile's width is along the other.
  const int tall, wide;
  const int lanes;
  const Int lane, groups, clusters, tallTiles;
};

LogicalResult scheduleKernel(KernelOp kernel, const gg::Config &config) {
  for (CheckOp check : collect<CheckOp>(kernel))
    expandCheck(check, config.target->warpLanes);
  for (ForTilesOp tiles : collect<ForTilesOp>(kernel)) {
    if (config.rounds > 1 && tiles.getRagged() != Axis::K)
      return tiles.emitOpError("can be dealt in rounds only if K is ragged");
    Scheduler(tiles, config).run();
  }
  return success();
}

struct Schedule : gg::tile::impl::SchedulePassBase<Schedule> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), scheduleKernel)))
      signalPassFailure();
  }
};

} // namespace
