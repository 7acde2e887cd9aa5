//===- Distribute.cpp - From tiles to each lane's fragments ---------------===//

#include "Distribute.h"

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

/// Stages come first and store buffers next, as both must start on a swizzle's period. Returns
/// the address of the store buffers or of the exchange.
int layOutSharedMemory(KernelOp kernel, const Config &config, int wide) {
  int next = 0;
  auto place = [&](SharedOp stages) {
    stages.setAddress(next);
    next += int(llvm::alignTo(SharedLayout::of(stages, config).bytes(), kVectorBytes) *
                stages.getType().getDimSize(0));
  };
  const SmallVector<SharedDotOp> dots = collect<SharedDotOp>(kernel);
  for (const int operand : {0, 1})
    if (!dots.empty())
      place(dots.front()->getOperand(operand).getDefiningOp<SharedOp>());
  const int leaving = config.copy == Copy::Bulk ? next : 0;
  next += config.teams[0] * config.teams[1] * config.storeBuffers * config.storeBufferBytes();
  if (config.copy == Copy::Bulk)
    next += config.exchangeBytes(wide);
  for (SharedOp scales : collect<SharedOp>(kernel))
    if (!scales.getAddress())
      place(scales);
  for (RingOp ring : collect<RingOp>(kernel)) {
    ring.setAddress(next);
    next += int(ring.getSlots()) * ring.getSlotBytes();
  }
  kernel.setSharedBytes(std::max(next, config.exchangeBytes(wide)));
  return leaving;
}

LogicalResult distributeCopies(KernelOp kernel, const Config &config) {
  for (CopyOp op : collect<CopyOp>(kernel)) {
    if (config.copy == Copy::Async)
      copyAsynchronously(op, config);
    else if (op.getByLanes())
      copyByLoader(op, config);
    else if (failed(copyInBulk(op, config)))
      return failure();
    op.erase();
  }
  for (PutOp op : collect<PutOp>(kernel)) {
    auto fetch = op.getFetched().getDefiningOp<FetchOp>();
    if (!fetch || !fetch->hasOneUse())
      return op.emitOpError("must be the only user of a tile.fetch");
    copyThroughRegisters(fetch, op, config);
    op.erase();
    fetch.erase();
  }
  return success();
}

/// Where warps have roles, only those after the producer fill.
void distributeFill(FillOp op, const Config &config) {
  Emitter e(op);
  const int lanes = config.target->warpLanes;
  const int first = op->getParentOfType<RolesOp>() ? config.multiplyingThreads() / lanes + 1 : 0;
  lowerFill(op, Value(e.id(IdKind::Warp) - first), config.threads() / lanes - first, lanes);
}

/// The producer's team needs few registers, and hands the rest over if the sums need them. With
/// loaders it keeps what they do not need.
std::optional<std::pair<int, int>> splitRegisters(RolesOp op, const Config &config) {
  constexpr int kFile = 1 << 16, kUnit = 8, kProducer = 40, kMost = 232, kBesideSums = 64,
                kAmple = 80, kUnpacking = 24;
  const int teams = config.teams[0] * config.teams[1];
  const int even = kFile / (config.threads() * config.blocksPerMultiprocessor) / kUnit * kUnit;
  int sums = config.accumulatorRegisters();
  SmallVector<SharedDotOp> dots = collect<SharedDotOp>(op);
  if (!dots.empty() && dots[0].promotes())
    sums += sums * config.span(config.rowAxis()) / config.tile[config.rowAxis()];
  if (config.defer)
    sums += sums / 2;
  if (!dots.empty() && dots[0].unpacks())
    sums += kUnpacking;
  if (even >= std::min(kMost, sums + kBesideSums))
    return std::nullopt;
  const int all = even * (teams + 1),
            most = std::min(kMost, (all - kProducer) / teams / kUnit * kUnit);
  if (!holds<TurnOp>(op))
    return std::pair(kProducer, most);
  const int taken = std::min(most, (sums + kAmple) / kUnit * kUnit);
  return std::pair(std::min(even, all - teams * taken), taken);
}

void distributeRoles(RolesOp op, const Config &config) {
  Emitter e(op);
  auto run = [&](Region &role) {
    e.getBlock()->getOperations().splice(e.getInsertionPoint(), role.front().getOperations());
  };
  const std::optional<std::pair<int, int>> registers = splitRegisters(op, config);
  const int producer = config.multiplyingThreads() / config.target->warpLanes;
  e.make<StartOp>();
  const Int warp = e.id(IdKind::Warp);
  e.when(
      warp < producer,
      [&] {
        if (registers)
          e.make<SetRegistersOp>(registers->second, true);
        run(op.getConsumer());
        if (config.storeBuffers > 0) // Shared memory ends with the block.
          e.make<AwaitStoresOp>(0);
      },
      [&] {
        if (registers)
          e.make<SetRegistersOp>(registers->first, false);
        e.when(warp.is(producer), [&] { run(op.getProducer()); }, [&] { run(op.getRest()); });
      });
  op.erase();
}

void distributeSplat(SplatOp op, const Config &config) {
  Emitter e(op);
  const SmallVector<Type> types = SumsLayout(config, op.getType()).types();
  const Value piece = e.createOrFold<vector::BroadcastOp>(types.front(), op.getValue());
  replace(op, wrapPieces(e, op.getType(), Values(types.size(), piece)));
}

/// The new pieces are zero: left undefined, they would stay live through every width's loop.
void distributeWiden(WidenOp op, const Config &config) {
  Emitter e(op);
  const SumsLayout narrow(config, op.getValue().getType()), wide(config, op.getType());
  Values pieces(wide.size(), e.number(wide.types().front(), 0));
  for (auto [position, piece] : llvm::zip(narrow.positions(), narrow.unwrap(e, op.getValue())))
    pieces[wide.indexOf(position)] = piece;
  replace(op, wrapPieces(e, op.getType(), pieces));
}

void distributeAwait(AwaitDotsOp op, const Config &config) {
  if (op.getSums().size() != 1)
    return;
  Emitter e(op);
  const Type tile = op.getSums()[0].getType();
  const SumsLayout layout(config, tile);
  auto pieces =
      e.make<AwaitDotsOp>(layout.types(), op.getPending(), layout.unwrap(e, op.getSums()[0]));
  replace(op, wrapPieces(e, tile, pieces.getResults()));
}

template <typename Op>
void rewriteAll(KernelOp kernel, const Config &config, void (*rewrite)(Op, const Config &)) {
  for (const Op op : collect<Op>(kernel))
    rewrite(op, config);
}

LogicalResult distributeKernel(KernelOp kernel, const Config &config) {
  if (!config.instruction || kernel.getSharedBytes())
    return success();
  SmallVector<WorkOp> work = collect<WorkOp>(kernel);
  const int wide = work.empty() ? 1 - config.rowAxis() : 1 - int(work.front().getPaired());
  if (failed(inlineWork(kernel)))
    return failure();
  if (holds<DotOp>(kernel) || (holds<RingOp>(kernel) && !holds<RolesOp>(kernel)))
    return kernel.emitOpError(
        "is not staged; run --gg-stage-loads, --gg-specialize-warps and --gg-prefetch first");

  const int leaving = layOutSharedMemory(kernel, config, wide);
  if (failed(distributeCopies(kernel, config)))
    return failure();
  for (const Outputs &outputs : Outputs::of(kernel)) {
    if (config.exchange > 0)
      storeByExchange(outputs, config, wide, leaving);
    else
      storeFromSums(outputs.stores.front(), config, wide, leaving);
    for (StoreOp store : outputs.stores)
      store.erase();
  }
  for (const StoreBoxOp op : collect<StoreBoxOp>(kernel))
    distributeStoreBox(op, config, wide, leaving);
  rewriteAll(kernel, config, distributeHold);
  rewriteAll(kernel, config, distributeLoadScale);
  rewriteAll(kernel, config, distributeFill);
  removeDeadCode(kernel);
  rewriteAll(kernel, config, distributeRoles);
  rewriteAll(kernel, config, distributeAwait);
  rewriteAll(kernel, config, distributeDot);
  rewriteAll(kernel, config, distributeWiden);
  rewriteAll(kernel, config, distributeSplat);
  return passPieces(kernel, [&](ShapedType tile) { return SumsLayout(config, tile).types(); });
}

struct Distribute : gg::tile::impl::DistributePassBase<Distribute> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), distributeKernel)))
      signalPassFailure();
  }
};

} // namespace
