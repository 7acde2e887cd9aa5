//===- TensorMemory.cpp - What makes an op on tensor memory valid ---------===//

#include "gg/Target/TensorMemory.h"
#include "Checks.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

static LogicalResult verifyColumns(Operation *op, RingType ring, int64_t end) {
  return require(op, {{within(end, 1, ring.getColumns()),
                       "needs a ring with enough columns of tensor memory"}});
}

static LogicalResult verifyLayout(Operation *op, const TeamLayout &layout, RingType ring) {
  return require(
      op, {{layout.instruction->usesTensorMemory() && layout.countTeams() == 1,
            "needs one team, and an instruction that uses tensor memory"},
           {int64_t(ring.getSlots()) * TensorMemoryPlan(layout, 0).slotColumns <= ring.getColumns(),
            "needs a ring with a slot of tensor memory for each of its own"}});
}

LogicalResult IssueOp::verify() {
  const TeamLayout &layout = getLayout().getValue();
  const MatrixInstruction &instruction = *layout.instruction;
  const RingType ring = getRing().getType();
  if (failed(verifyInstruction(*this, instruction)) || failed(verifyLayout(*this, layout, ring)))
    return failure();
  const TensorMemoryPlan plan(layout, getStep());
  auto suits = [&](int axis) {
    const SharedBuffer &data = getSharedBuffer(getOperand(axis));
    return data.layout == SharedBuffer::Layout::Swizzled && data.bits() == instruction.bits &&
           data.shape[axis] == layout.staged(axis, ring.getBlocks()) &&
           data.shape[1 - axis] == getStep();
  };
  auto hasItsScales = [&](int axis) {
    if (!getScales(axis))
      return instruction.scaleBlock == 0;
    const SharedBuffer &scales = getSharedBuffer(getScales(axis));
    return scales.tiled && scales.shape[0] == layout.tile[axis] &&
           scales.shape[1] * instruction.scaleBlock == getStep();
  };
  return require(*this, {{suits(0) && suits(1) && getStep() % instruction.k == 0,
                          "needs swizzled slots of its layout's tile, which its instruction takes"},
                         {hasItsScales(0) && hasItsScales(1),
                          "needs tiled scales exactly if its instruction takes some"},
                         {plan.slots == ring.getSlots() && plan.countColumns() <= ring.getColumns(),
                          "needs the slots and the columns that its layout takes"}});
}

LogicalResult TakeOp::verify() {
  KernelOp kernel = kernelOf(*this);
  const TeamLayout *layout = kernel.getConfig() ? &kernel.getChoices() : getTeamLayout(getType());
  if (!layout || !layout->instruction ||
      getType().getShape() != ArrayRef<int64_t>{layout->tile[0], layout->tile[1]})
    return emitOpError("gives a whole tile of a GPU's config, or of a #tile.sums layout");
  return verifyLayout(*this, *layout, getRing().getType());
}

LogicalResult TensorMmaOp::verify() {
  const MatrixInstruction &instruction = *getInstruction();
  if (failed(verifyInstruction(*this, instruction)) ||
      failed(verifyColumns(*this, getRing().getType(), 1)))
    return failure();
  return require(
      *this,
      {{instruction.usesTensorMemory(), "needs an instruction that uses tensor memory"},
       {isa<FloatType>(getElement()) &&
            int(getElement().getIntOrFloatBitWidth()) == instruction.bits,
        "needs an element that its instruction takes"},
       {within(getDepth(), 2 * int64_t(instruction.k), 256) && llvm::isPowerOf2_32(getDepth()),
        "needs a depth that is a power of two, from two instructions to 256"},
       {getScales().size() == (instruction.scaleBlock > 0 ? 3U : 0U),
        "names two columns and a byte exactly if its instruction takes scales"}});
}

LogicalResult TensorCopyOp::verify() {
  return verifyColumns(*this, getRing().getType(), int64_t(getColumn()) + kSwizzledBlocks);
}

LogicalResult TensorLoadOp::verify() {
  const auto piece = VectorType::get(4, Float32Type::get(getContext()));
  if (!llvm::is_contained({2U, 4U, 8U}, getNumResults()) ||
      llvm::count(getResultTypes(), piece) != getNumResults())
    return emitOpError("gives 2, 4 or 8 pieces of four f32");
  return verifyColumns(*this, getRing().getType(), 8 * int64_t(getNumResults()));
}
