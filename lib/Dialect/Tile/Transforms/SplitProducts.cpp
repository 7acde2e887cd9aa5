//===- SplitProducts.cpp - A K loop's parts, with sums in tensor memory ---===//
//
// A slot of sums holds a whole tile's, so the consumers have no K loop. But where they promote, it
// holds those of one step.
//
//===----------------------------------------------------------------------===//

#include "SplitProducts.h"

#include "gg/Target/TensorMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

/// An empty sum takes no slot.
static Bool hasSteps(Emitter &e, scf::ForOp loop) {
  return e(loop.getLowerBound()) < loop.getUpperBound();
}

Value gg::tile::createSumsRing(Emitter &e, const Config &config) {
  const TensorMemoryPlan plan(config, config.tileK);
  const int columns = std::max(32, int(llvm::bit_ceil(unsigned(plan.countColumns()))));
  return e.make<RingOp>(RingType::get(e.getContext(), plan.slots, config.instruction->warps(), 0,
                                      config.cluster, 0, false, false, columns),
                        IntegerAttr());
}

void gg::tile::keepIssuing(SharedDotOp dot, Value ring, Value width) {
  auto loop = cast<scf::ForOp>(dot->getParentOp());
  (*loop.getOps<ReleaseOp>().begin()).setIssued(true);
  const bool promotes = dot.promotes();
  Emitter e(promotes ? dot.getOperation() : loop);
  auto fillSlot = [&](Operation *work) {
    const Value into = e.make<AcquireOp>(ring);
    work->moveBefore(e.make<CommitOp>(ring, 0));
    Emitter at(dot);
    const Bool adds =
        promotes ? at.truth(false) : at(loop.getInductionVar()) > loop.getLowerBound();
    at.make<IssueOp>(dot.getLhs(), dot.getRhs(), dot.getSlot(), ring, into, width, adds,
                     dot.getDepth(), dot.scalesSums(0) ? Value() : dot.getScales(0),
                     dot.scalesSums(1) ? Value() : dot.getScales(1),
                     SumsAttr::get(e.getContext(), *dot.getLayout()));
  };
  loop->replaceAllUsesWith(loop.getInitArgs());
  if (promotes)
    fillSlot(dot);
  else
    e.when(hasSteps(e, loop), [&] { fillSlot(loop); });
  replace(dot, Value(dot.getSums()));
}

void gg::tile::keepTaking(SharedDotOp dot, Value ring) {
  if (dot.promotes())
    return dot.getProductsMutable().assign(Emitter(dot).make<TakeOp>(dot.getType(), ring));
  auto loop = cast<scf::ForOp>(dot->getParentOp());
  Emitter e(loop);
  replace(loop, e.choose(
                    hasSteps(e, loop), [&] { return Values{e.make<TakeOp>(dot.getType(), ring)}; },
                    [&] { return Values(loop.getInitArgs()); }));
}
