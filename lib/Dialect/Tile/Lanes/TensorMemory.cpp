//===- TensorMemory.cpp - Issuing products, and taking their sums ---------===//

#include "gg/Target/TensorMemory.h"
#include "Distribute.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

constexpr int kLanes = 32;

/// Whether a scale of the lane's rows is negative.
Bool findSigns(Emitter &e, const ScaleLayout &scales, Value slot) {
  const Int own = scales.addressOf(e, slot, e.id(IdKind::Lane));
  Value all = e.number(e.getI32Type(), 0);
  for (int row = 0; row < scales.rows; row += kSwizzledRows) {
    for (int block = 0; block < scales.count; block += kSwizzledBlocks) {
      const Value words = e.make<SharedLoadOp>(VectorType::get(4, e.getI32Type()),
                                               own + scales.offsetOf(row, block));
      for (int word = 0; word < std::min(4, (scales.rows - row) / kLanes); ++word)
        all = e.make<arith::OrIOp>(all, e.make<vector::ExtractOp>(words, word));
    }
  }
  const Value signs = e.make<arith::AndIOp>(all, e.number(e.getI32Type(), int32_t(0x80808080)));
  return {e, e.make<arith::CmpIOp>(arith::CmpIPredicate::ne, signs, e.number(e.getI32Type(), 0))};
}

/// The instruction takes e4m3 scales without a sign, so a negative one gives its sign to its block.
/// No quantizer makes such scales.
void moveSigns(Emitter &e, IssueOp op, int axis) {
  const ScaleLayout scales(op.getScales(axis));
  const SharedLayout data = SharedLayout::of(op->getOperand(axis));
  const int depth = op.getStep() / scales.count;
  auto moveSign = [&](Int row, Int block) {
    const auto one = VectorType::get(1, e.getI8Type()),
               run = VectorType::get(depth / 2, e.getI8Type());
    const Int place = scales.addressOf(e, op.getSlot(), row) + block % kSwizzledBlocks +
                      block / kSwizzledBlocks * scales.offsetOf(0, kSwizzledBlocks);
    const Int values = data.slotAddress(e, op.getSlot()) +
                       data.offsetOf(e, along<Value>(axis, row, block * depth));
    const Value scale = e.make<SharedLoadOp>(one, place);
    const Value negative = e.make<arith::ShRSIOp>(scale, e.number(one, 7));
    const Value signs = e.make<arith::AndIOp>(negative, e.number(one, int8_t(0x88)));
    const Value flips = e.splat(e.make<vector::ExtractOp>(signs, 0), depth / 2);
    e.make<SharedStoreOp>(e.make<arith::XOrIOp>(e.make<SharedLoadOp>(run, values), flips), values);
    e.make<SharedStoreOp>(e.make<arith::AndIOp>(scale, e.number(one, 0x7f)), place);
  };
  e.when(findSigns(e, scales, op.getSlot()), [&] {
    e.loop(e.id(IdKind::Lane), scales.rows, kLanes,
           [&](Int row) { e.loop(0, scales.count, 1, [&](Int block) { moveSign(row, block); }); });
  });
}

void copyScales(Emitter &e, IssueOp op, const TensorMemoryPlan &plan, int axis) {
  const ScaleLayout scales(op.getScales(axis));
  for (int block = 0; block < scales.count; block += kSwizzledBlocks)
    for (int tile = 0; tile < plan.countScaleTiles(axis); ++tile)
      e.make<TensorCopyOp>(op.getRing(),
                           scales.addressOf(e, op.getSlot(), 0) +
                               scales.offsetOf(tile * kSwizzledRows, block),
                           plan.findScales(axis, tile, block));
}

void multiply(Emitter &e, IssueOp op, const TensorMemoryPlan &plan, int strip, int k) {
  const TeamLayout &teams = op.getLayout().getValue();
  const MatrixInstruction &instruction = *teams.instruction;
  const int rows = teams.rowAxis(), columns = 1 - rows;
  const SharedLayout a = SharedLayout::of(op->getOperand(rows)),
                     b = SharedLayout::of(op->getOperand(columns));
  SmallVector<int32_t> scales;
  if (instruction.scaleBlock > 0) {
    const int block = k / instruction.scaleBlock;
    scales = {plan.findScales(rows, strip, block), plan.findScales(columns, 0, block),
              block % kSwizzledBlocks};
  }
  e.make<TensorMmaOp>(op.getRing(),
                      e(op.getInto()) * plan.slotColumns + strip * teams.tile[columns],
                      a.operandAddress(e, op.getSlot(), rows, strip * instruction.m, k),
                      b.operandAddress(e, op.getSlot(), columns, 0, k), op.getWidth(),
                      k == 0 ? Value(op.getAdds()) : Value(e.truth(true)), &instruction,
                      getSharedBuffer(op.getLhs()).element, op.getStep(), a.contiguous == rows,
                      b.contiguous == columns, scales);
}

} // namespace

void gg::tile::distributeIssue(IssueOp op) {
  Emitter e(op);
  const TeamLayout &teams = op.getLayout().getValue();
  const MatrixInstruction &instruction = *teams.instruction;
  const TensorMemoryPlan plan(teams, op.getStep());
  if (!instruction.powerOfTwoScales) {
    for (const int axis : {0, 1})
      moveSigns(e, op, axis);
    publishInRole(e, op);
  }
  const Bool leads = (e.id(IdKind::Block) % op.getRing().getType().getBlocks()).is(0);
  e.when(leads & e.make<ElectOp>(), [&] {
    for (const int axis : {0, 1})
      if (op.getScales(axis))
        copyScales(e, op, plan, axis);
    for (int k = 0; k < op.getStep(); k += instruction.k)
      e.when(op.getDepth() && k > 0 ? e(op.getDepth()) > k : e.truth(true), [&] {
        for (int strip = 0; strip < teams.tile[teams.rowAxis()] / instruction.m; ++strip)
          multiply(e, op, plan, strip, k);
      });
  });
  op.erase();
}

/// Past a narrow tile's width it reads what earlier tiles have left, which no store writes.
void gg::tile::distributeTake(TakeOp op) {
  Emitter e(op);
  const SumsLayout layout(op.getType());
  const MatrixInstruction &instruction = *layout.teams.instruction;
  const int inStrip = layout.count(1 - layout.teams.rowAxis());
  const Steps warps = orient(ArrayRef(instruction.d.laneBits).drop_front(llvm::Log2_32(kLanes)), 0);
  const Value lane = placeOf(e, e.id(IdKind::Warp), warps)[0];
  const Int first = e(e.make<WaitOp>(op.getRing()).getResult()) * (layout.size() * instruction.n);
  const int together = std::gcd(inStrip, 8);
  const SmallVector<Type> types(together, layout.types().front());
  Values pieces;
  for (int piece = 0; piece < layout.size(); piece += together)
    llvm::append_range(
        pieces, e.make<TensorLoadOp>(types, op.getRing(), lane, first + piece * instruction.n)
                    .getResults());
  e.make<ReleaseOp>(op.getRing());
  replace(op, wrapPieces(e, op.getType(), pieces));
}
