//===- DeferStores.cpp - Storing a tile under the next one's products -----===//
//
// A rounded tile takes half the registers of its sums, so it fits beside the next ones. The matrix
// units then wait only for the rounding.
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

/// The loop over tiles carries what is pending: a tile, the number of its boxes, and what of its
/// window changes from tile to tile.
class Deferrer {
public:
  Deferrer(StoreOp store, scf::WhileOp tiles, int boxes)
      : store(store), tiles(tiles), boxes(boxes), e(tiles) {
    Window window = store.getWindow();
    for (Value value : llvm::concat<Value>(window.indices, window.limit))
      if (tiles->isAncestor(value.getParentBlock()->getParentOp()))
        places.insert(value);
    if (window.skip)
      places.insert(window.skip);
  }

  void run() {
    const SmallVector<SharedDotOp> dots = collect<SharedDotOp>(tiles);
    const ValueRange pending = carryPending();
    const ShapedType whole = store.getValue().getType();
    // The versions of the K loop have the same bounds. The narrow ones are rare, and take too long
    // to compile if they store too.
    scf::ForOp loop;
    for (SharedDotOp dot : dots) {
      if (2 * dot.getType().getNumElements() <= whole.getNumElements())
        continue;
      loop = cast<scf::ForOp>(dot->getParentOp());
      e.setInsertionPoint(loop.getBody()->getTerminator());
      const Int step = (e(loop.getInductionVar()) - loop.getLowerBound()) / loop.getStep();
      e.when(step < pending[1], [&] { storeBox(pending, step); });
    }

    e.setInsertionPoint(store);
    storeRest(pending, loop ? countSteps(loop) : e(0));
    Values next = {e.make<HoldOp>(store.getValue()), e(boxes)};
    next.append(places.begin(), places.end());
    tiles.getYieldOp().getResultsMutable().append(next);

    e.setInsertionPointAfter(tiles);
    storeRest(tiles.getResults().take_back(next.size()), e(0));
    store.erase();
  }

private:
  /// Rebuilds the loop, with nothing pending at first. Returns what its body is given.
  ValueRange carryPending() {
    const RankedTensorType type = store.getValue().getType();
    Values initial = {e.make<SplatOp>(type, e.number(type.getElementType(), 0))};
    initial.append(1 + places.size(), e(0));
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
    Window window = store.getWindow();
    for (Value &value :
         llvm::concat<Value>(window.indices, window.limit, MutableArrayRef(window.skip)))
      if (places.contains(value))
        value = pending[2 + (llvm::find(places, value) - places.begin())];
    window.create<StoreBoxOp>(e, {}, pending[0], box, Value(), AxisAttr(), false, window.skip,
                              store.getSkippedAttr(), store.getAdd());
  }

  void storeRest(ValueRange pending, Value first) {
    e.loop(first, pending[1], 1, [&](Int box) { storeBox(pending, box); });
  }

  StoreOp store;
  scf::WhileOp tiles;
  const int boxes;
  Emitter e;
  SetVector<Value> places;
};

LogicalResult deferKernel(KernelOp kernel, const gg::Config &config) {
  if (!config.defer)
    return success();
  for (StoreOp store : collect<StoreOp>(kernel)) {
    auto tiles = dyn_cast<scf::WhileOp>(store->getParentOp());
    if (!tiles || !isa<RoleOp>(tiles->getParentOp()) || tiles.getNumOperands() > 0)
      return store.emitOpError("has no consumer to defer it; run --gg-specialize-warps first");
    if (llvm::any_of(collect<SharedDotOp>(tiles),
                     [](SharedDotOp dot) { return !isa<scf::ForOp>(dot->getParentOp()); }))
      return store.emitOpError("can be deferred only into K loops");
    Deferrer(store, tiles, config.countStoreBoxes()).run();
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
