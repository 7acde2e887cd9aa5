//===- StagedLoop.cpp - The K loops that --gg-stage-loads leaves ----------===//

#include "StagedLoop.h"

#include "gg/Dialect/Tile/Emitter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gg::tile;

static bool isStaged(scf::ForOp loop) {
  SmallVector<Operation *> steps;
  for (Operation &op : loop.getBody()->without_terminator())
    if (!isa<CopyOp, LoadScaleOp, ClearOp>(op) && (!isPure(&op) || op.getNumRegions() > 0))
      steps.push_back(&op);
  if (steps.size() != 5 || loop.getNumResults() != 1)
    return false;
  auto acquire = dyn_cast<AcquireOp>(steps[0]);
  auto dot = dyn_cast<SharedDotOp>(steps[3]);
  if (!acquire || !isa<CommitOp>(steps[1]) || !isa<WaitOp>(steps[2]) || !dot ||
      !isa<ReleaseOp>(steps[4]))
    return false;
  auto fills = [&](CopyOp copy) { return copy.getRing() && copy->isBeforeInBlock(steps[1]); };
  auto isFilled = [&](Value stages) {
    return !stages || llvm::any_of(loop.getOps<CopyOp>(),
                                   [&](CopyOp copy) { return copy.getStages() == stages; });
  };
  return llvm::all_of(loop.getOps<CopyOp>(), fills) &&
         llvm::all_of(Values{dot.getLhs(), dot.getRhs(), dot.getLhsScales(), dot.getRhsScales()},
                      isFilled) &&
         llvm::all_of(acquire->getUsers(), llvm::IsaPred<CopyOp>) &&
         llvm::all_of(steps[2]->getUsers(), llvm::IsaPred<SharedDotOp, ClearOp>) &&
         dot.getSlot() == steps[2]->getResult(0) && !dot.getAsync() && dot->hasOneUse() &&
         dot.getSums() == loop.getRegionIterArg(0) && dot.getSums().hasOneUse() &&
         loop.getYieldedValues()[0] == dot;
}

LogicalResult gg::tile::checkStagedLoops(KernelOp kernel) {
  SmallVector<RingOp> rings = collect<RingOp>(kernel);
  if (rings.size() > 1)
    return rings[1].emitOpError("is a second ring, where the K loops must share one");
  if (!rings.empty() && rings[0].getType().getConsumers() * kernel.getTarget().warpLanes !=
                            kernel.getChoices().multiplyingThreads())
    return rings[0].emitOpError("must have the multiplying warps as its consumers");
  for (Operation *op : collect<Operation *>(kernel)) {
    if (!llvm::any_of(op->getOperandTypes(), llvm::IsaPred<RingType, SharedType>))
      continue;
    auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
    if (!loop || !isStaged(loop) || !op->getParentOfType<WorkOp>())
      return op->emitOpError("must stand in a K loop as --gg-stage-loads leaves it");
  }
  return success();
}
