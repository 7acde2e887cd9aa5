//===- Overlap.cpp - Hiding a K step's copies behind its products ---------===//
//
// LLVM's scheduler shortens live ranges: left alone, it waits for a load a few instructions after
// issuing it. So a K step is cut in two. The first part issues the next step's loads, reads this
// step's fragments and does most of its products. The second writes the loads to LDS between the
// remaining products.
//
//===----------------------------------------------------------------------===//

#include "Overlap.h"

#include "../TileToLLVM/KernelLowering.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg::tile;

namespace {

/// The kinds of instruction that may cross a scheduling barrier.
constexpr uint32_t kScalarInstructions = 0x4;

void overlapStep(Block &step) {
  // Reads of fragments and products alternate, a few times in a step.
  SmallVector<SmallVector<MmaOp>> runs;
  Operation *lastRead = nullptr;
  for (Operation &op : step) {
    if (isa<SharedLoadOp, LoadColumnsOp>(op))
      lastRead = &op;
    if (isa<SharedLoadOp, LoadColumnsOp>(op) && (runs.empty() || !runs.back().empty())) {
      // RDNA's fragments are large, and there are enough waves to cover the wait for them.
      if (!runs.empty() &&
          runs.back().back().getInstruction()->kind != gg::MatrixInstruction::Kind::Mfma)
        Emitter(&op).make<ROCDL::SchedBarrier>(kScalarInstructions);
      runs.emplace_back();
    } else if (auto product = dyn_cast<MmaOp>(op); product && !runs.empty()) {
      runs.back().push_back(product);
    }
  }
  if (runs.empty() || runs.front().empty())
    return;

  // The scales of the sums are read after all products.
  const bool readsLast = runs.back().empty();
  if (readsLast)
    runs.pop_back();
  Operation *cut = readsLast ? lastRead->getNextNode() : runs.back()[runs.back().size() / 2];
  Emitter e(cut);
  e.make<ROCDL::SchedBarrier>(kScalarInstructions);
  // A lone slot is free once its fragments have been read; the products need not have ended.
  for (const BarrierOp barrier : llvm::to_vector(step.getOps<BarrierOp>()))
    if (cut->isBeforeInBlock(barrier))
      barrier->moveBefore(cut);

  // LLVM would sink every product past a branch, away from its reads.
  if (step.getOps<RegionBranchOpInterface>().empty())
    return;
  SmallVector<OpOperand *> sums;
  Operation *last = cut;
  for (OpOperand &yielded : step.getTerminator()->getOpOperands())
    if (Operation *maker = yielded.get().getDefiningOp();
        isa_and_present<MmaOp, vector::FMAOp>(maker)) {
      sums.push_back(&yielded);
      last = last->isBeforeInBlock(maker) ? maker : last;
    }
  e.setInsertionPointAfter(last);
  for (OpOperand *yielded : sums)
    yielded->set(gg::hideFromLlvm(e, yielded->get(), "v"));
}

} // namespace

void gg::overlapCopies(KernelOp kernel) {
  for (scf::ForOp loop : collect<scf::ForOp>(kernel))
    if (loop.getOps<PhaseOp>().empty()) // Phases fix the order themselves.
      overlapStep(*loop.getBody());
}
