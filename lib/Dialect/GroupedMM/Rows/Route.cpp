//===- Route.cpp - A stable counting sort of the tokens' choices ----------===//

#include "RowKernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// Of all the warps of a block: 32 KiB of shared memory.
constexpr int kCounters = 8192;

/// The ids as one list, read row by row. A choice's key is its id, or G if there is no such group.
struct Choices {
  Choices(RowKernel &e, Value ids, int64_t groups)
      : e(e), ids(ids), top(cast<ShapedType>(ids.getType()).getDimSize(1)), groups(groups),
        count(e.size(ids, 0).min(llvm::divideCeilSigned(gg::kMaxExtent, top)) * top) {}

  Spot spot(Int index, Value active) const { return {{}, index / top, index % top, active}; }

  /// Past `end` it is G.
  Int key(Int index, Term end) const {
    const Bool inside = index < end;
    const Value id = e.load(ids, spot(index, inside));
    const Value valid = e.make<arith::CmpIOp>(arith::CmpIPredicate::ult, id,
                                              e.number(id.getType(), double(groups)));
    return e.select(inside & valid, e.convert(id, e.getIndexType()), groups);
  }

  RowKernel &e;
  const Value ids;
  const int64_t top, groups;
  const Int count;
};

Value vote(RowKernel &e, Value condition) {
  return e.convert(e.make<gg::tile::BallotOp>(condition), e.getIntegerType(std::max(e.lanes, 32)));
}

Int countLanes(RowKernel &e, Value mask) {
  return e(e.convert(e.make<math::CtPopOp>(mask), e.getIndexType()));
}

/// A block's work on one part of the choices. Each warp takes a stretch of it, in order, and has a
/// counter for each group of a window. More groups than that take several passes.
class Tally {
public:
  Tally(const Choices &choices, Value histogram)
      : parts(cast<ShapedType>(histogram.getType()).getDimSize(0)), e(choices.e), choices(choices),
        window(int(std::clamp<int64_t>(choices.groups, 1, kCounters / e.warps))),
        counters(e.allocateWords(window * e.warps)) {}

  const int64_t parts;

  /// Runs `body` on each part and the first group of each window, once the warps have counted. It
  /// is given what it made of the window before, at first 0.
  void forEachWindow(function_ref<Int(Int, Int, Int)> body) {
    const Worker block = e.byBlocks();
    e.loop(block.index, parts, block.count, [&](Int part) {
      const int64_t end = std::max<int64_t>(choices.groups, 1);
      e.loop(0, end, window, {e(0)}, [&](Int first, ValueRange carried) -> Values {
        e.loop(e.lane(), window, e.lanes, [&](Int slot) { set(e.warp(), slot, 0); });
        e.barrier();
        advance(part, first, [](Int, Bool, Int, Bool, Int) {});
        const Int made = body(part, first, e(carried[0]));
        e.barrier();
        return {made};
      });
    });
  }

  /// Adds the part's choices to the counters. `visit` is given each one's index, whether there is
  /// such a choice, its key, whether that lies in the window, and its counter just before it.
  void advance(Int part, Int first, function_ref<void(Int, Bool, Int, Bool, Int)> visit) {
    const Int length = choices.count.ceilDiv(parts), stretch = length.ceilDiv(e.warps);
    const Int start = part * length + e.warp() * stretch;
    const Int end = (start + stretch).min((part + 1) * length).min(choices.count);
    const Int own = start + e.lane();
    // The next step's id is on its way while this step counts.
    e.loop(0, stretch, e.lanes, {choices.key(own, end)}, [&](Int step, ValueRange held) -> Values {
      const Int index = own + step, key = e(held[0]), slot = key - first;
      const Int next = choices.key(index + e.lanes, end);
      const Bool counted = (slot >= 0) & (slot < window) & (key < choices.groups);
      visit(index, index < end, key, counted, take(slot, counted));
      e.barrier();
      return {next};
    });
  }

  /// Runs `body` on a counter's slot in every thread, with whether it belongs to a group.
  Values forEachSlot(Int first, const Values &initial,
                     function_ref<Values(Int, Bool, ValueRange)> body) {
    return e.loop(0, window, e.threads(), initial, [&](Int step, ValueRange carried) {
      const Int slot = step + e.thread();
      return body(slot, (slot < window) & (first + slot < choices.groups), carried);
    });
  }

  Bool isLast(Int first) const { return first + window >= choices.groups; }
  Int get(Term warp, Int slot) { return e.loadWord(counters, e(warp) * window + slot); }
  void set(Term warp, Int slot, Term value) {
    e.storeWord(counters, e(warp) * window + slot, value);
  }

private:
  /// Gives the lanes that name one slot consecutive values of its counter. They find each other
  /// with one vote for each bit, and the first of them moves the counter for all.
  Int take(Int slot, Bool counted) {
    Value peers = vote(e, counted);
    const Type mask = peers.getType();
    const Value none = e.number(mask, 0), all = e.number(mask, -1);
    for (int bit = 1; bit < window && e.lanes > 1; bit *= 2) {
      const Bool clear = (slot / bit % 2).is(0);
      const Value flip = e.make<arith::SelectOp>(clear, none, all);
      peers = e.make<arith::AndIOp>(peers, e.make<arith::XOrIOp>(vote(e, clear), flip));
    }
    const Value fromHere = e.make<arith::ShLIOp>(all, e.convert(e.lane(), mask));
    const Int total = countLanes(e, peers);
    const Int rank = total - countLanes(e, e.make<arith::AndIOp>(peers, fromHere));
    const Values before = e.choose(
        counted & rank.is(0),
        [&]() -> Values {
          const Int value = get(e.warp(), slot);
          set(e.warp(), slot, value + total);
          return {value};
        },
        [&]() -> Values { return {e(0)}; });
    const Value leader = e.make<math::CountTrailingZerosOp>(peers);
    return e.shuffle(before[0], e(e.convert(leader, e.getIndexType())) % e.lanes, false) + rank;
  }

  RowKernel &e;
  const Choices &choices;
  const int window, counters;
};

class Router {
public:
  Router(RowKernel &e, RouteOp op)
      : e(e), op(op), choices(e, op.getIds(), op.getOffsets().getType().getDimSize(0)),
        rows(e.size(op.getTokens(), 0)) {}

  /// A choice's row is the number of choices that sort before it, and a group's end is the row of
  /// one more choice after all others. A warp counts for one of either: one load deep, with no
  /// barrier.
  void compareAll() {
    constexpr int kInFlight = 4;
    const Worker warp = e.byWarps();
    e.loop(warp.index, choices.count + choices.groups, warp.count, [&](Int index) {
      const Bool real = index < choices.count, leads = e.lane().is(0);
      const Int key = e.select(real, choices.key(index, choices.count), index - choices.count);
      const Value weight = weightOf(index, real);
      const Values row = e.loop(
          0, choices.count, kInFlight * e.lanes, {e(0)}, [&](Int first, ValueRange sum) -> Values {
            SmallVector<std::pair<Int, Int>> others;
            for (int step = 0; step < kInFlight; ++step) {
              const Int other = first + e.lane() + step * e.lanes;
              others.emplace_back(other, choices.key(other, choices.count));
            }
            Int total = e(sum[0]);
            for (auto [other, otherKey] : others) {
              const Bool before = (otherKey < key) | (otherKey.is(key) & (other < index));
              total = total + countLanes(e, vote(e, before));
            }
            return {total};
          });
      e.store(op.getOffsets(), {{}, 0, key, leads & ~real}, row[0]);
      const Bool spare = key.is(choices.groups);
      place(index, e.select(spare, -1, row[0]), leads & real);
      fillRow(e(row[0]), e.select(spare, -1, index / choices.top),
              weight ? e.make<arith::SelectOp>(spare, zero(), weight) : Value(), leads & real);
    });
  }

  /// The histogram tells a block where its part's rows of each group start.
  void countAndPlace() {
    Tally tally(choices, op.getHistogram());
    tally.forEachWindow([&](Int part, Int first, Int start) {
      const Int end = e(tally.forEachSlot(first, {start}, [&](Int slot, Bool real, ValueRange at) {
        const auto [total, earlier] = sumParts(first + slot, part, real);
        const auto [before, all] = scan(total);
        e.store(op.getOffsets(), {{}, 0, first + slot, real & part.is(0)}, before + at[0] + total);
        e.when(real, [&, row = before + at[0] + earlier]() mutable {
          for (int warp = 0; warp < e.warps; ++warp) {
            const Int count = tally.get(warp, slot);
            tally.set(warp, slot, row);
            row = row + count;
          }
        });
        return Values{all + at[0]};
      })[0]);
      e.barrier();
      tally.advance(part, first, [&](Int index, Bool real, Int key, Bool counted, Int row) {
        place(index, e.select(counted, row, -1), counted | (real & key.is(choices.groups)));
        fillRow(row, index / choices.top, weightOf(index, counted), counted);
      });
      e.when(tally.isLast(first), [&] {
        const int64_t stride = tally.parts * e.threads();
        e.loop(end.max(0).min(rows) + part * e.threads() + e.thread(), rows, stride,
               [&](Int row) { fillRow(row, e(-1), zero(), e.truth(true)); });
      });
      return end;
    });
  }

private:
  Value zero() { return e.number(e.getF32Type(), 0); }

  Value weightOf(Int index, Value active) {
    if (!op.getWeights())
      return {};
    return e.round(e.load(op.getWeights(), choices.spot(index, active)), e.getF32Type());
  }

  void place(Int index, Int row, Value active) {
    e.store(op.getPositions(), choices.spot(index, active), row);
  }

  /// A wrong histogram can name any row.
  void fillRow(Int row, Int token, Value weight, Value active) {
    const Spot spot = {{}, 0, row, (row >= 0) & (row < rows) & active};
    e.store(op.getTokens(), spot, token);
    if (op.getSorted())
      e.store(op.getSorted(), spot, weight);
  }

  /// A group's choices in all parts, and in those before `part`.
  std::pair<Int, Int> sumParts(Int group, Int part, Bool active) {
    const int64_t parts = op.getHistogram().getType().getDimSize(0);
    const int64_t inFlight = std::min<int64_t>(parts, e.lanes > 1 ? 32 : 1);
    const Values sums = e.loop(0, parts, inFlight, {e(0), e(0)}, [&](Int first, ValueRange sofar) {
      const auto counts = llvm::map_to_vector(llvm::seq(inFlight), [&](int64_t step) {
        const Bool inside = parts % inFlight == 0 ? active : active & (first + step < parts);
        return e.loadInt(op.getHistogram(), {{}, first + step, group, inside});
      });
      Values next = sofar;
      for (auto [step, count] : llvm::enumerate(counts))
        next = {count + next[0], e.select(first + int64_t(step) < part, count, 0) + next[1]};
      return next;
    });
    return {e(sums[0]), e(sums[1])};
  }

  /// The sum over the threads before this one, and over the whole block.
  std::pair<Int, Int> scan(Int value) {
    const Int upTo = e.runningSum(value, e.lane(), e.lanes);
    Int before = upTo - value, all = e(0);
    for (auto [warp, sum] : llvm::enumerate(e.fromEachWarp(upTo))) {
      before = before + e.select(e.warp() > int(warp), sum, 0);
      all = all + sum;
    }
    return {before, all};
  }

  RowKernel &e;
  RouteOp op;
  const Choices choices;
  const Int rows;
};

} // namespace

void gg::grouped_mm::buildKernel(RowKernel &e, HistogramOp op) {
  const Choices choices(e, op.getIds(), op.getType().getDimSize(1));
  Tally tally(choices, op.getResult());
  tally.forEachWindow([&](Int part, Int first, Int nothing) {
    tally.forEachSlot(first, {}, [&](Int slot, Bool real, ValueRange) {
      e.when(real, [&] {
        Int sum = e(0);
        for (int warp = 0; warp < e.warps; ++warp)
          sum = sum + tally.get(warp, slot);
        e.store(op.getResult(), {{}, part, first + slot, e.truth(true)}, sum);
      });
      return Values();
    });
    return nothing;
  });
  e.finish(1);
}

void gg::grouped_mm::buildKernel(RowKernel &e, RouteOp op) {
  Router router(e, op);
  op.getHistogram() ? router.countAndPlace() : router.compareAll();
  e.finish(1);
}
