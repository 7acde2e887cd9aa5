//===- Prefetch.cpp - Running copies ahead of the dots --------------------===//

#include "StagedLoop.h"
#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

namespace gg::tile {
#define GEN_PASS_DEF_PREFETCHPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;

namespace {

/// Rebuilds a K loop whose body fills a slot and then multiplies it.
class Prefetcher {
public:
  Prefetcher(SharedDotOp dot, const gg::Config &config)
      : loop(cast<scf::ForOp>(dot->getParentOp())), dot(dot), fetched(loop.getOps<CopyOp>()),
        stages(config.stages), alternates(config.alternate), e(loop),
        first(e(loop.getLowerBound())), end(e(loop.getUpperBound())), step(e(loop.getStep())) {}

  /// All slots but one are being filled while that one is multiplied. What has to pass through
  /// registers waits there for the products of one step.
  void withAsyncCopies() {
    llvm::erase_if(fetched, [](CopyOp copy) { return !copy.getByLanes(); });
    barrier(); // Other warps may still read the last tile's slots.
    e.loop(0, stages - 1, 1, [&](Int slot) {
      const Int k = first + slot * step;
      copyIfAny(k, slot);
      e.when(k < end, [&] { put(fetch(k), slot); });
    });
    rebuild([&](Int k, Int slot, Value sums) {
      e.make<AwaitCopiesOp>(stages - 2);
      barrier();
      const Int ahead = k + step * (stages - 1), free = e.select(slot.is(0), stages - 1, slot - 1);
      copyIfAny(ahead, free);
      const Values next = fetch(e.select(ahead < end, ahead, k));
      const Value result = multiply(k, slot, sums);
      put(next, free);
      return result;
    });
  }

  /// The later half of the warps passes one more barrier first, and so stays a phase behind. When a
  /// warp starts a step, all have read the last one's slot and awaited their copies into this
  /// one's.
  void inAlternation(int warps) {
    const Bool early = e.id(IdKind::Warp) < warps / 2;
    barrier();
    copyIfAny(first, e(0));
    e.make<AwaitCopiesOp>(0);
    barrier();
    e.when(~early, [&] { barrier(); });
    rebuild([&](Int k, Int slot, Value sums) {
      copyIfAny(k + step, slot ^ 1);
      return multiply(k, slot, sums);
    });
    e.when(early, [&] { barrier(); });
  }

  /// The next step's loads are in flight while this step is multiplied. They can wait in their
  /// registers for a lone slot, at the price of a second barrier.
  void throughRegisters() {
    barrier();
    e.when(first < end, [&] { put(fetch(first), e(0)); });
    rebuild([&](Int k, Int slot, Value sums) {
      // The last step fetches itself again: a branch would part the loads from the products.
      const Values next = fetch(e.select(k + step < end, k + step, k));
      barrier();
      const Value result = multiply(k, slot % stages, sums);
      if (stages == 1)
        barrier();
      put(next, (slot + 1) % stages);
      return result;
    });
  }

private:
  void barrier() { e.make<BarrierOp>(Value()); }

  void copyIfAny(Int k, Int slot) {
    e.when(k < end, [&] {
      for (CopyOp copy : loop.getOps<CopyOp>())
        if (!copy.getByLanes())
          windowAt(copy, k).create<CopyOp>(e, {}, Value(copy.getStages()), Value(slot), Value(),
                                           copy.getShape(), copy.getShift(), AxisAttr(),
                                           ValueRange());
    });
    e.make<CommitCopiesOp>();
  }

  /// What `value`, which the old loop computes from its index, is for step `k`.
  Value at(Value value, Int k) {
    if (value == loop.getInductionVar())
      return k;
    if (!value || loop.isDefinedOutsideOfLoop(value))
      return value;
    IRMapping mapping;
    for (const Value operand : value.getDefiningOp()->getOperands())
      mapping.map(operand, at(operand, k));
    e.clone(*value.getDefiningOp(), mapping);
    return mapping.lookup(value);
  }

  Window windowAt(CopyOp copy, Int k) {
    Window window = copy.getWindow();
    for (Value &value : llvm::concat<Value>(window.indices, window.limit))
      value = at(value, k);
    return window;
  }

  Values fetch(Int k) {
    return llvm::map_to_vector(fetched, [&](CopyOp copy) -> Value {
      return windowAt(copy, k).create<FetchOp>(e, e.getType<FetchedType>(), Value(copy.getStages()),
                                               copy.getShape(), copy.getShift(),
                                               copy.getScalesAttr(), copy.getTf32());
    });
  }

  void put(const Values &tiles, Int slot) {
    for (const Value tile : tiles)
      e.make<PutOp>(tile, slot);
  }

  Value multiply(Int k, Int slot, Value sums) {
    return e.make<SharedDotOp>(dot.getLhs(), dot.getRhs(), slot, sums, at(dot.getDepth(), k),
                               dot.getLhsScales(), dot.getRhsScales(), Value(), dot.getFactor(),
                               false, false, false, false, alternates);
  }

  void rebuild(function_ref<Value(Int k, Int slot, Value sums)> body) {
    const Values initial = {loop.getInitArgs()[0], e(0)};
    const Values results =
        e.loop(first, end, step, initial, [&](Int k, ValueRange state) -> Values {
          const Int slot = e(state[1]);
          const Value sums = body(k, slot, state[0]);
          return {sums, e.select(slot.is(stages - 1), 0, slot + 1)};
        });
    e.setInsertionPointAfter(loop);
    replace(loop, results[0]);
  }

  scf::ForOp loop;
  SharedDotOp dot;
  /// The copies that pass through registers.
  SmallVector<CopyOp> fetched;
  const int stages;
  const bool alternates;
  Emitter e;
  const Int first, end, step;
};

LogicalResult prefetchKernel(KernelOp kernel, const gg::Config &config) {
  if (config.hasRoles() || !holds<RingOp>(kernel))
    return success();
  if (failed(checkStagedLoops(kernel)))
    return failure();
  for (SharedDotOp dot : collect<SharedDotOp>(kernel)) {
    if (getSharedBuffer(dot.getLhs()).slots != config.stages)
      return dot.emitOpError("needs a slot for each of its config's stages");
    Prefetcher prefetcher(dot, config);
    if (config.alternate)
      prefetcher.inAlternation(config.countTeams());
    else if (config.copy == gg::Copy::Async)
      prefetcher.withAsyncCopies();
    else
      prefetcher.throughRegisters();
  }
  for (RingOp ring : collect<RingOp>(kernel))
    if (ring->use_empty())
      ring.erase();
  return success();
}

struct Prefetch : gg::tile::impl::PrefetchPassBase<Prefetch> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), prefetchKernel)))
      signalPassFailure();
  }
};

} // namespace
