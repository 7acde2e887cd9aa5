//===- DeferStores.cpp - Storing a tile under the next one's products -----===//
//
// A rounded tile takes half the registers of its sums, so it fits beside the next ones. The matrix
// units then wait only for the rounding. Of several results, each half as wide as the sums, the
// last two are deferred.
//
//===----------------------------------------------------------------------===//

#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg::tile {
#define GEN_PASS_DEF_DEFERSTORESPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;

namespace {

/// The loop over tiles carries what is pending: the number of boxes, what of the windows changes
/// from tile to tile, and a tile for each store.
class Deferrer {
public:
  Deferrer(ArrayRef<StoreOp> stores, scf::WhileOp tiles, int boxes)
      : stores(stores), tiles(tiles), boxes(boxes), e(tiles) {
    for (StoreOp store : stores) {
      Window window = store.getWindow();
      for (Value value : llvm::concat<Value>(window.indices, window.limit))
        if (tiles->isAncestor(value.getParentBlock()->getParentOp()))
          places.insert(value);
      if (window.skip)
        places.insert(window.skip);
    }
  }

  void run() {
    const SmallVector<SharedDotOp> dots = collect<SharedDotOp>(tiles);
    const ValueRange pending = carryPending();
    const int64_t whole =
        stores.front().getValue().getType().getNumElements() * int64_t(stores.size());
    // The versions of the K loop have the same bounds. The narrow ones are rare, and take too long
    // to compile if they store too.
    scf::ForOp loop;
    for (SharedDotOp dot : dots) {
      if (2 * dot.getType().getNumElements() <= whole)
        continue;
      loop = cast<scf::ForOp>(dot->getParentOp());
      e.setInsertionPoint(loop.getBody()->getTerminator());
      const Int step = (e(loop.getInductionVar()) - loop.getLowerBound()) / loop.getStep();
      e.when(step < pending[0], [&] { storeBox(pending, step); });
    }

    // A tile's boxes take turns with the buffers, so no other store may come between them.
    e.setInsertionPoint(*stores.back()->getBlock()->getOps<StoreOp>().begin());
    storeRest(pending, loop ? countSteps(loop) : e(0));
    e.setInsertionPoint(stores.back());
    Values next = {e(boxes)};
    next.append(places.begin(), places.end());
    for (StoreOp store : stores)
      next.push_back(e.make<HoldOp>(store.getValue()));
    tiles.getYieldOp().getResultsMutable().append(next);

    e.setInsertionPointAfter(tiles);
    storeRest(tiles.getResults().take_back(next.size()), e(0));
    for (StoreOp store : stores)
      store.erase();
  }

private:
  /// Rebuilds the loop, with nothing pending at first. Returns what its body is given.
  ValueRange carryPending() {
    Values initial(1 + places.size(), e(0));
    for (StoreOp store : stores) {
      const RankedTensorType type = store.getValue().getType();
      initial.push_back(e.make<SplatOp>(type, e.number(type.getElementType(), 0)));
    }
    SmallVector<Type> types(tiles.getResultTypes());
    llvm::append_range(types, ValueRange(initial).getTypes());
    auto wider = e.make<scf::WhileOp>(TypeRange(types), initial);
    wider.getBefore().takeBody(tiles.getBefore());
    wider.getAfter().takeBody(tiles.getAfter());
    std::exchange(tiles, wider).erase();
    for (const Value value : initial) {
      tiles.getConditionOp().getArgsMutable().append(
          tiles.getBeforeBody()->addArgument(value.getType(), e.getLoc()));
      tiles.getAfterBody()->addArgument(value.getType(), e.getLoc());
    }
    return tiles.getAfterArguments().take_back(initial.size());
  }

  /// Those that have stored a box. The versions' cases count the width's steps.
  Int countSteps(scf::ForOp loop) {
    const Int steps = (e(loop.getUpperBound()) - loop.getLowerBound()).ceilDiv(loop.getStep());
    auto choice = dyn_cast<scf::IndexSwitchOp>(loop->getParentOp());
    return choice ? e.select(e(choice.getArg()) * 2 > int(choice.getNumCases()) + 1, steps, 0)
                  : steps;
  }

  void storeBox(ValueRange pending, Value box) {
    auto storeOwn = [&](int index, Value own) {
      StoreOp store = stores[index];
      Window window = store.getWindow();
      for (Value &value :
           llvm::concat<Value>(window.indices, window.limit, MutableArrayRef(window.skip)))
        if (places.contains(value))
          value = pending[1 + (llvm::find(places, value) - places.begin())];
      window.create<StoreBoxOp>(e, {}, pending[1 + places.size() + index], own, Value(), AxisAttr(),
                                false, window.skip, store.getSkippedAttr(), store.getAdd());
    };
    if (stores.size() == 1)
      return storeOwn(0, box);
    e.when(e(box) < boxes / 2, [&] { storeOwn(0, box); }, [&] { storeOwn(1, e(box) - boxes / 2); });
  }

  void storeRest(ValueRange pending, Value first) {
    e.loop(first, pending[0], 1, [&](Int box) { storeBox(pending, box); });
  }

  SmallVector<StoreOp, 2> stores;
  scf::WhileOp tiles;
  const int boxes;
  Emitter e;
  SetVector<Value> places;
};

LogicalResult deferKernel(KernelOp kernel, const gg::Config &config) {
  if (!config.defer)
    return success();
  for (const ArrayRef<StoreOp> stores : collectByBlock<StoreOp>(kernel)) {
    StoreOp store = stores.back();
    auto tiles = dyn_cast<scf::WhileOp>(store->getParentOp());
    if (!tiles || !isa<RoleOp>(tiles->getParentOp()) || tiles.getNumOperands() > 0)
      return store.emitOpError("has no consumer to defer it; run --gg-specialize-warps first");
    if (llvm::any_of(collect<SharedDotOp>(tiles),
                     [](SharedDotOp dot) { return !isa<scf::ForOp>(dot->getParentOp()); }))
      return store.emitOpError("can be deferred only into K loops");
    Deferrer(stores.take_back(2), tiles, config.countStoreBoxes()).run();
  }
  return success();
}

struct DeferStores : gg::tile::impl::DeferStoresPassBase<DeferStores> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), deferKernel)))
      signalPassFailure();
  }
};

} // namespace
