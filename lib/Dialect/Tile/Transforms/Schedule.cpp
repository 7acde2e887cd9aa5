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

/// A part of the ragged axis.
struct Span {
  Int begin, length;
};

/// A group that a lane counts the tiles of.
struct Counted {
  Int group;
  Span span;
  Int tiles;
};

/// A tile, or part `index` of the `count` into which one is cut.
struct Part {
  Int index, count;
};

class Scheduler {
public:
  Scheduler(ForTilesOp op, const gg::Config &config)
      : op(op), config(config), e(op), tall(op.getPairedAxis()), wide(1 - tall),
        lanes(config.target->warpLanes), lane(e.id(IdKind::Lane)), groups(e(op.getGroups())),
        clusters(e.id(IdKind::Blocks) / config.cluster),
        tallTiles(extent(tall).ceilDiv(config.tile[tall] * config.cluster)) {}

  void run() {
    Values progress = {firstTile()};
    // Later passes rely on where the tiles of a fixed cut start.
    if (config.lastParts > 1 && op.getCut() != Cut::Fixed) {
      const Int tiles = countTiles(), leftOver = tiles % clusters;
      parts = (clusters / leftOver.max(1)).min(config.lastParts);
      progress.push_back(tiles - leftOver);
    }
    if (config.rounds == 1)
      dealGroups(progress, [&](Int) { return e.truth(true); });
    else
      e.when(groups > 0, [&] { dealInRounds(progress); });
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

  /// Each round takes the groups whose tiles are of one size class, the largest first. Every block
  /// then gets a like share of each, and the blocks that share operands stay in step.
  void dealInRounds(Values state) {
    const bool widths = op.getTokenAxis().has_value();
    // A sum can have any length, but few tiles are narrower than half of the widest.
    const int shrink = widths ? 5 : 3;
    const Int large =
        widths ? e(config.tile[wide] * 13 / 16 + 1)
               : (e.read(op.getDivider(), groups - 1) / groups).min(gg::kMaxExtent / 4) * 4;
    state.insert(state.begin(), {large, e(gg::kMaxExtent + 1)});
    e.loop(0, config.rounds, 1, state, [&](Int round, ValueRange before) {
      const Int least = e.select(round.is(config.rounds - 1), 0, before[0]);
      Values after = dealGroups(before.drop_front(2), [&](Int length) {
        const Int size = widths ? length / wideTiles(length).max(1) : length;
        return (size >= least) & (size < before[1]);
      });
      after.insert(after.begin(), {least - least / shrink, least});
      return after;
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

  /// What the tiles of a group cover.
  Span widen(Span group) {
    if (op.getAlign() == 1)
      return group;
    const Int lead = e.select(group.length > 0, group.begin % int(op.getAlign()), 0);
    return {group.begin - lead, group.length + lead};
  }

  Int wideTiles(Int length) {
    return (op.getTokenAxis() ? length : extent(wide)).ceilDiv(config.tile[wide]);
  }

  Int fromLane(Int value, Term source) {
    return lanes == 1 ? value : e.shuffle(value, source, true);
  }

  /// Past the last group there are no tiles.
  Counted count(Int group) {
    const Span span = spanOf(group.min(groups - 1));
    return {group, span, e.select(group < groups, wideTiles(widen(span).length) * tallTiles, 0)};
  }

  /// Narrow tiles are soon done, so a block should find its first in one round of the warp. Beside
  /// wider ones a producer has no registers for that.
  int countGroupsOfLane() {
    constexpr int kNarrow = 32, kMost = 8;
    const std::optional<int64_t> known = getConstantIntValue(groups);
    if (!known || !op.getDivider() || !config.hasRoles() || config.tile[wide] > kNarrow)
      return 1;
    return int(std::clamp<int64_t>(llvm::divideCeilSigned(*known, lanes), 1, kMost));
  }

  /// That of the lane's groups in which its tile `index` lies. `tiles` are then those before it.
  Counted findAmong(ArrayRef<Counted> own, Int index) {
    Counted found = {own[0].group, own[0].span, e(0)};
    Int before = own[0].tiles;
    for (const Counted &next : own.drop_front()) {
      auto take = [&](Int later, Int earlier) { return e.select(index >= before, later, earlier); };
      found = {take(next.group, found.group),
               {take(next.span.begin, found.span.begin), take(next.span.length, found.span.length)},
               take(before, found.tiles)};
      before = before + next.tiles;
    }
    return found;
  }

  Int countTiles() {
    const Int own = e(e.loop(0, groups, lanes, {e(0)}, [&](Int base, ValueRange sum) -> Values {
      return {count(base + lane).tiles + sum[0]};
    })[0]);
    return fromLane(e.runningSum(own, lane, lanes), lanes - 1);
  }

  /// Runs this block's tiles of the groups that are `taken`. A turn is a tile or a part of one.
  /// `progress` is the number of turns before this block's next, and with `parts` also that of the
  /// tiles still to come that stay whole. Returns it as it stands after these groups.
  Values dealGroups(const Values &progress, function_ref<Bool(Int)> taken) {
    const int each = countGroupsOfLane();
    return e.loop(0, groups, lanes * each, progress, [&](Int base, ValueRange before) -> Values {
      SmallVector<Counted> own;
      Int tiles = e(0);
      for (int step = 0; step < each; ++step) {
        Counted &one = own.emplace_back(count(base + lane * each + step));
        one.tiles = e.select(taken(one.span.length), one.tiles, 0);
        tiles = tiles + one.tiles;
      }
      const Int past = e.runningSum(tiles, lane, lanes), total = fromLane(past, lanes - 1);
      auto run = [&](Int index, std::optional<Part> part) {
        const Int owner = lanes == 1 ? e(0) : e(e.make<FirstLaneOp>(index < past).getResult());
        const Counted found = findAmong(own, index - (past - tiles));
        const Span owned = {fromLane(found.span.begin, owner), fromLane(found.span.length, owner)};
        runTile(each == 1 ? base + owner : fromLane(found.group, owner), owned,
                index - fromLane(past - tiles + found.tiles, owner), part);
      };
      if (!parts)
        return {e.advance(before[0], total, clusters, [&](Int turn) { run(turn, {}); }) - total};

      const Int whole = total.min(before[1]), turns = whole + (total - whole) * parts;
      const Int next = e.advance(before[0], turns, clusters, [&](Int turn) {
        const Int late = (turn - whole).max(0);
        run(turn - late + late / parts, Part{late % parts, e.select(turn < whole, 1, parts)});
      });
      return {next - turns, e(before[1]) - whole};
    });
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

  /// The last parts of a narrow tile may have no width.
  Span narrow(Span tile, Part part) {
    const int step = int(op.getStep().value_or(config.tile[wide]));
    const Int width = (tile.length / step).ceilDiv(part.count) * step, skip = width * part.index;
    return {tile.begin + skip, width.min(tile.length - skip)};
  }

  /// Within a group, a band of tiles along the wide axis is walked for each tall one, so that
  /// the blocks that run at one time share both operands in the cache.
  void runTile(Int group, Span own, Int index, std::optional<Part> part) {
    const OpBuilder::InsertionGuard guard(e);
    const Span span = widen(own);
    const Int across = wideTiles(span.length), bandTiles = tallTiles * config.band;
    const Int bandStart = index / bandTiles * config.band, inBand = index % bandTiles;
    const Int bandWidth = (across - bandStart).min(config.band);
    const Int column = bandStart + inBand % bandWidth;
    const Int row = inBand / bandWidth * config.cluster + e.id(IdKind::Block) % config.cluster;

    std::array<Value, 3> start = {Value(), Value(), op.getAlign() > 1 ? own.begin : e(0)};
    start[tall] = row * config.tile[tall];
    Value end = span.begin + span.length, width = e(config.tile[wide]);
    if (op.getTokenAxis()) {
      Span piece = cut(span.length, column, across);
      if (part) {
        piece = narrow(piece, *part);
        const Value hasRows = (piece.length > 0) & (piece.begin < span.length);
        e.setInsertionPointToStart(e.make<scf::IfOp>(hasRows).thenBlock());
      }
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
  /// Tiles that do not go round once more are cut into this many parts; null if none ever are.
  Value parts;
};

struct Schedule : gg::tile::impl::SchedulePassBase<Schedule> {
  void runOnOperation() override {
    for (KernelOp kernel : collect<KernelOp>(getOperation())) {
      for (const CheckOp check : collect<CheckOp>(kernel))
        expandCheck(check, kernel.getTarget().warpLanes);
      for (const ForTilesOp tiles : collect<ForTilesOp>(kernel))
        Scheduler(tiles, kernel.getChoices()).run();
    }
  }
};

} // namespace
