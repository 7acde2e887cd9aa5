//===- Distribute.cpp - From tiles to each lane's fragments ---------------===//

#include "Distribute.h"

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
/// the address of the store buffers.
int layOutSharedMemory(KernelOp kernel, const Config &config) {
  int next = 0;
  for (SharedOp stages : collect<SharedOp>(kernel)) {
    stages.setAddress(next);
    next += SharedLayout::of(stages, config).bytes() * int(stages.getType().getDimSize(0));
  }
  const int storeBuffers = next;
  next += config.teams[0] * config.teams[1] * config.storeBuffers * config.storeBufferBytes();
  for (RingOp ring : collect<RingOp>(kernel)) {
    ring.setAddress(next);
    next += int(ring.getSlots()) * ring.getSlotBytes();
  }
  kernel.setSharedBytes(next);
  return storeBuffers;
}

void distributeFill(FillOp op, const Config &config) {
  Emitter e(op);
  const int lanes = config.target->warpLanes;
  const int first = op->getParentOfType<RolesOp>() ? config.multiplyingThreads() / lanes + 1 : 0;
  const int warps = config.threads() / lanes - first;
  // Neighbouring rows go to different blocks, so that a few rows still spread over the chip.
  const Int blocks = e.id(IdKind::Blocks),
            warp = (e.id(IdKind::Warp) - first) * blocks + e.id(IdKind::Block);
  lowerFill(op, warp, blocks * warps, lanes);
}

/// The producer's team needs few registers, and hands the rest over if the sums need them.
std::optional<std::pair<int, int>> splitRegisters(const Config &config) {
  constexpr int kFile = 1 << 16, kUnit = 8, kProducer = 40, kMost = 232, kBesideSums = 64;
  const int teams = config.teams[0] * config.teams[1];
  const int even = kFile / (config.threads() * config.blocksPerMultiprocessor) / kUnit * kUnit;
  if (even >= std::min(kMost, config.accumulatorRegisters() + kBesideSums))
    return std::nullopt;
  return std::pair(kProducer,
                   std::min(kMost, (even * (teams + 1) - kProducer) / teams / kUnit * kUnit));
}

void distributeRoles(RolesOp op, const Config &config) {
  Emitter e(op);
  auto run = [&](Region &role) {
    e.getBlock()->getOperations().splice(e.getInsertionPoint(), role.front().getOperations());
  };
  const std::optional<std::pair<int, int>> registers = splitRegisters(config);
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
  if (failed(inlineWork(kernel)))
    return failure();
  if (holds<DotOp>(kernel) || (holds<RingOp>(kernel) && !holds<RolesOp>(kernel)))
    return kernel.emitOpError(
        "is not staged; run --gg-stage-loads, --gg-specialize-warps and --gg-prefetch first");

  const int storeBuffers = layOutSharedMemory(kernel, config);
  for (const CopyOp op : collect<CopyOp>(kernel))
    if (failed(distributeCopy(op, config)))
      return failure();
  for (const PutOp op : collect<PutOp>(kernel))
    if (failed(distributePut(op, config)))
      return failure();
  for (const StoreOp op : collect<StoreOp>(kernel))
    distributeStore(op, config, storeBuffers);
  removeDeadCode(kernel);
  rewriteAll(kernel, config, distributeDot);
  rewriteAll(kernel, config, distributeAwait);
  rewriteAll(kernel, config, distributeWiden);
  rewriteAll(kernel, config, distributeSplat);
  rewriteAll(kernel, config, distributeFill);
  rewriteAll(kernel, config, distributeRoles);
  return passPieces(kernel, [&](ShapedType tile) { return SumsLayout(config, tile).types(); });
}

struct Distribute : gg::tile::impl::DistributePassBase<Distribute> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), distributeKernel)))
      signalPassFailure();
  }
};

} // namespace
