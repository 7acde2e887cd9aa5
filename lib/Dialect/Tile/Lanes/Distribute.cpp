//===- Distribute.cpp - From tiles to each lane's fragments ---------------===//

#include "Distribute.h"

#include "Fill.h"
#include "Scales.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg::tile {
#define GEN_PASS_DEF_DISTRIBUTEPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

LogicalResult distributeCopies(KernelOp kernel) {
  for (CopyOp op : collect<CopyOp>(kernel)) {
    if (op.getRing()) {
      if (failed(op.getByLanes() ? copyByLoader(op) : copyInBulk(op)))
        return failure();
    } else if (op->getParentOfType<RoleOp>() ||
               getSharedBuffer(op.getStages()).contiguous != op.getWindow().contiguous()) {
      return op.emitOpError("has no ring, so all warps must run it, and it cannot turn its tile");
    } else {
      copyAsynchronously(op);
    }
    op.erase();
  }
  for (PutOp op : collect<PutOp>(kernel)) {
    if (op->getParentOfType<RoleOp>())
      return op.emitOpError("must be run by all warps");
    auto fetch = op.getFetched().getDefiningOp<FetchOp>();
    copyThroughRegisters(fetch, op);
    op.erase();
    fetch.erase();
  }
  return success();
}

/// Of a tile that is finished where its sums lie.
LogicalResult verifyInPlace(const Outputs &outputs, Operation *user, Value tile) {
  if (failed(outputs.verify(user)))
    return failure();
  const TeamLayout *layout = getTeamLayout(tile.getType());
  auto keepsPlaces = [&](Value one) {
    auto half = one.getDefiningOp<HalfOp>();
    return half ? !half.getInterleaved() && layout->rowAxis() == 1
                : !isa<JoinOp, SumRunsOp, EncodeOp>(one.getDefiningOp());
  };
  if (!layout || outputs.shape != layout->tile || !llvm::all_of(outputs.tiles, keepsPlaces))
    return user->emitOpError("needs a whole tile of #tile.sums; results that mix columns need an "
                             "exchange, but for halves along the instruction's M");
  return success();
}

LogicalResult distributeStores(KernelOp kernel) {
  for (const Outputs &outputs : Outputs::of(kernel)) {
    StoreOp first = outputs.stores.front();
    if (auto runs = dyn_cast_or_null<RunsAttr>(first.getValue().getType().getEncoding())) {
      if (failed(outputs.verify(first)) || failed(storeByExchange(outputs, runs)))
        return failure();
    } else {
      for (StoreOp store : outputs.stores)
        if (failed(verifyInPlace(outputs, store, store.getValue())))
          return failure();
      storeFromSums(outputs.stores);
    }
    for (StoreOp store : outputs.stores)
      store.erase();
  }
  for (StoreBoxOp op : collect<StoreBoxOp>(kernel)) {
    if (!op.getBuffers())
      return op.emitOpError("needs buffers to pass through");
    if (failed(verifyInPlace(Outputs(op.getValue()), op, op.getValue())))
      return failure();
    distributeStoreBox(op);
  }
  for (HoldOp op : collect<HoldOp>(kernel)) {
    if (failed(verifyInPlace(Outputs(op.getValue()), op, op.getValue())))
      return failure();
    distributeHold(op);
  }
  for (ExchangeOp op : collect<ExchangeOp>(kernel)) {
    // What computed the stored tiles from it is dead by now.
    Emitter e(op);
    replace(op, wrapPieces(e, op.getType(), {}));
  }
  return success();
}

void distributeFill(FillOp op) {
  Emitter e(op);
  const int lanes = op->getParentOfType<KernelOp>().getTarget().warpLanes;
  auto role = op->getParentOfType<RoleOp>();
  const int first = role ? int(role.getFirst()) : 0;
  lowerFill(op, Value(e.id(IdKind::Warp) - first), countThreads(op) / lanes, lanes);
}

/// Branches to each of these roles. Warps that trade registers together do so before they part.
void branchToRoles(Emitter &e, Int warp, ArrayRef<RoleOp> roles, std::optional<uint32_t> fewest) {
  RoleOp first = roles.front();
  auto isAlike = [&](RoleOp role) { return role.getRegisters() == first.getRegisters(); };
  const size_t alike = llvm::find_if_not(roles, isAlike) - roles.begin();
  if (const std::optional<uint32_t> own = first.getRegisters(); fewest && alike == roles.size()) {
    e.make<SetRegistersOp>(own.value_or(0), own > fewest);
    fewest.reset();
  }
  if (roles.size() == 1) {
    const bool stores = holds<BulkStoreOp>(first);
    e.getBlock()->getOperations().splice(e.getInsertionPoint(), first.getBody()->getOperations());
    if (stores) // Shared memory ends with the block.
      e.make<AwaitStoresOp>(0);
    return;
  }
  const size_t count = alike == roles.size() ? 1 : alike;
  const int end = int(RoleOp(roles[count - 1]).getEnd());
  e.when(
      end == int(first.getFirst()) + 1 ? warp.is(end - 1) : warp < end,
      [&] { branchToRoles(e, warp, roles.take_front(count), fewest); },
      [&] { branchToRoles(e, warp, roles.drop_front(count), fewest); });
}

void distributeRoles(RolesOp op) {
  Emitter e(op);
  const auto roles = llvm::to_vector(op.getOps<RoleOp>());
  std::optional<uint32_t> fewest = RoleOp(roles.front()).getRegisters();
  for (RoleOp role : roles)
    fewest = std::min(fewest, role.getRegisters());
  e.make<StartOp>(/*early=*/holds<FollowOp>(op));
  branchToRoles(e, e.id(IdKind::Warp), roles, fewest);
  op.erase();
}

void distributeSplat(SplatOp op) {
  Emitter e(op);
  const SmallVector<Type> types = SumsLayout(op.getType()).types();
  const Value piece = e.createOrFold<vector::BroadcastOp>(types.front(), op.getValue());
  replace(op, wrapPieces(e, op.getType(), Values(types.size(), piece)));
}

/// The new pieces are zero: left undefined, they would stay live through every width's loop.
void distributeWiden(WidenOp op) {
  Emitter e(op);
  const SumsLayout narrow(op.getValue().getType()), wide(op.getType());
  Values pieces(wide.size(), e.number(wide.types().front(), 0));
  for (auto [position, piece] : llvm::zip(narrow.positions(), narrow.unwrap(e, op.getValue())))
    pieces[wide.indexOf(position)] = piece;
  replace(op, wrapPieces(e, op.getType(), pieces));
}

void distributeAwait(AwaitDotsOp op) {
  if (op.getSums().size() != 1 || !isa<RankedTensorType>(op.getSums()[0].getType()))
    return;
  Emitter e(op);
  const Type tile = op.getSums()[0].getType();
  const SumsLayout layout(tile);
  auto pieces =
      e.make<AwaitDotsOp>(layout.types(), op.getPending(), layout.unwrap(e, op.getSums()[0]));
  replace(op, wrapPieces(e, tile, pieces.getResults()));
}

template <typename Op>
void rewriteAll(KernelOp kernel, void (*rewrite)(Op)) {
  for (const Op op : collect<Op>(kernel))
    rewrite(op);
}

/// Once the stores are done, the only tiles left are sums.
LogicalResult verifyOnlySums(KernelOp kernel) {
  auto isOtherTile = [](Type type) {
    return isa<TensorType>(type) && !(isa<RankedTensorType>(type) && getTeamLayout(type));
  };
  for (Operation *op : collect<Operation *>(kernel))
    if (op != kernel && llvm::any_of(op->getResultTypes(), isOtherTile))
      return op->emitOpError("makes a tile that is neither stored nor has a #tile.sums layout");
  return success();
}

LogicalResult distributeKernel(KernelOp kernel) {
  if (!kernel.getSharedBytes())
    return kernel.emitOpError(
        "has no layouts or no addresses; run --gg-assign-layouts and --gg-allocate-shared first");
  if (failed(distributeCopies(kernel)) || failed(distributeStores(kernel)))
    return failure();
  rewriteAll(kernel, distributeLoadScale);
  rewriteAll(kernel, distributeFill);
  rewriteAll(kernel, distributeClear);
  rewriteAll(kernel, distributeIssue);
  removeDeadCode(kernel);
  if (failed(verifyOnlySums(kernel)))
    return failure();
  for (SharedDotOp dot : collect<SharedDotOp>(kernel))
    if (dot.getLayout()->instruction->usesTensorMemory() && !dot.getProducts())
      return dot.emitOpError("has no role to issue it; run --gg-specialize-warps first");
  rewriteAll(kernel, distributeRoles);
  rewriteAll(kernel, distributeAwait);
  rewriteAll(kernel, distributeDot);
  rewriteAll(kernel, distributeTake);
  rewriteAll(kernel, distributeWiden);
  rewriteAll(kernel, distributeSplat);
  return passPieces(kernel, [](ShapedType tile) {
    return getTeamLayout(tile) ? SumsLayout(tile).types() : SmallVector<Type>();
  });
}

bool holdsTiles(KernelOp kernel) {
  return kernel.getTarget().backend != Backend::CPU &&
         holds<SharedOp, RolesOp, StoreOp, FillOp, SplatOp, LoadScaleOp>(kernel);
}

struct Distribute : gg::tile::impl::DistributePassBase<Distribute> {
  void runOnOperation() override {
    const auto kernels = llvm::filter_to_vector(collect<KernelOp>(getOperation()), holdsTiles);
    if (kernels.empty())
      markAllAnalysesPreserved();
    for (const KernelOp kernel : kernels)
      if (failed(distributeKernel(kernel)))
        return signalPassFailure();
  }
};

} // namespace
