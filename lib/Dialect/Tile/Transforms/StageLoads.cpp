//===- StageLoads.cpp - Passing operands through shared memory ------------===//

#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg::tile {
#define GEN_PASS_DEF_STAGELOADSPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;
using gg::Config;

namespace {

/// Room for operand 0 or 1 in every slot. A tile lies as it does in its buffer, unless it passes
/// through registers: there it can be turned, so that k is always contiguous.
Value allocateStages(Emitter &e, LoadOp load, int operand, const Config &config) {
  std::array<int64_t, 2> shape = {config.tileK, config.tileK};
  shape[operand] = config.tile[operand];
  const int contiguous =
      config.copy == gg::Copy::Registers ? 1 - operand : load.getWindow().contiguous();
  SmallVector<int64_t> strides = {shape[0] * shape[1], shape[contiguous], shape[contiguous]};
  strides[1 + contiguous] = 1;
  return e.make<SharedOp>(MemRefType::get({config.stages, shape[0], shape[1]},
                                          load.getType().getElementType(),
                                          StridedLayoutAttr::get(e.getContext(), 0, strides)),
                          IntegerAttr());
}

void stageDot(DotOp dot, Value ring, const std::array<Value, 2> &stages, const Config &config) {
  Emitter e(dot);
  const int paired = int(dot->getParentOfType<WorkOp>().getPaired());
  const Value free = e.make<AcquireOp>(ring);
  int64_t bytes = 0;
  for (const int operand : {0, 1}) {
    auto load = dot->getOperand(operand).getDefiningOp<LoadOp>();
    const Window window = load.getWindow();
    const bool multicast = config.cluster > 1 && operand != paired;
    window.create<CopyOp>(e, {}, stages[operand], free, ring, load.getType().getShape(), 0,
                          AxisAttr(), multicast);
    bytes += load.getType().getNumElements() * window.bits() / 8;
  }
  e.make<CommitOp>(ring, bytes);

  const Value full = e.make<WaitOp>(ring);
  const Value sums = e.make<SharedDotOp>(stages[0], stages[1], full, dot.getSums(), dot.getDepth(),
                                         Value(), Value());
  e.make<ReleaseOp>(ring);
  const std::array loads = {dot.getLhs().getDefiningOp(), dot.getRhs().getDefiningOp()};
  replace(dot, sums);
  for (Operation *load : loads)
    load->erase();
}

LogicalResult stageKernel(KernelOp kernel, const Config &config) {
  const SmallVector<DotOp> dots = collect<DotOp>(kernel);
  if (!config.instruction || dots.empty())
    return success();
  auto isLoad = [](Value tile) { return tile.getDefiningOp<LoadOp>() && tile.hasOneUse(); };
  for (DotOp dot : dots)
    if (!isLoad(dot.getLhs()) || !isLoad(dot.getRhs()) || !dot->getParentOfType<WorkOp>() ||
        !isa<scf::ForOp>(dot->getParentOp()))
      return dot.emitOpError("cannot be staged; run --gg-mask and --gg-schedule first");

  // The versions of a K loop differ only in width, and share the ring.
  Emitter e(&kernel.getBody()->front());
  std::array<Value, 2> stages;
  for (const int operand : {0, 1})
    stages[operand] =
        allocateStages(e, dots[0]->getOperand(operand).getDefiningOp<LoadOp>(), operand, config);
  const Value ring = e.make<RingOp>(config.stages, config.cluster, 0, IntegerAttr());
  for (const DotOp dot : dots)
    stageDot(dot, ring, stages, config);
  return success();
}

struct StageLoads : gg::tile::impl::StageLoadsPassBase<StageLoads> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), stageKernel)))
      signalPassFailure();
  }
};

} // namespace
