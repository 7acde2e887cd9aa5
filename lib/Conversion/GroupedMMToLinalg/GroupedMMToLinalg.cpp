//===- GroupedMMToLinalg.cpp - The portable meaning of each op ------------===//

#include "gg/Conversion/GroupedMMToLinalg.h"

#include "Meanings.h"
#include "gg/Dialect/GroupedMM/Programs.h"
#include "gg/Dialect/GroupedMM/Shapes.h"
#include "gg/Dialect/GroupedMM/Sizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gg {
#define GEN_PASS_DEF_CONVERTTOLINALGPASS
#include "gg/Conversion/GroupedMMToLinalg.h.inc"
} // namespace gg

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

LogicalResult checkConvertible(Operation *op) {
  if (auto amax = dyn_cast<AmaxOp>(op);
      amax && ShapedType::isDynamic(amax.getType().getShape().back()))
    return op->emitOpError("has a number of parts that no operand tells");
  auto dequantize = dyn_cast<DequantizeOp>(op);
  for (OpOperand &use : op->getUses())
    if (dequantize ? dequantize.needsOffsets() && isa<MatmulOp>(use.getOwner())
                   : isa<EpilogueOp>(use.getOwner()) && use.getOperandNumber() == 0)
      return op->emitOpError() << "cannot be converted before the " << use.getOwner()->getName()
                               << " that uses it";
  return success();
}

/// An op goes after those that look through their operands at it.
int turnOf(Operation *op) { return isa<EpilogueOp>(op) ? 0 : isa<MatmulOp>(op) ? 1 : 2; }

struct ConvertToLinalg : gg::impl::ConvertToLinalgPassBase<ConvertToLinalg> {
  void runOnOperation() override {
    if (failed(expandBlocks(getOperation())))
      return signalPassFailure();
    std::array<SmallVector<Operation *>, 3> turns;
    getOperation()->walk([&](Operation *op) {
      if (isa_and_present<GroupedMMDialect>(op->getDialect()) && !isa<YieldOp>(op))
        turns[turnOf(op)].push_back(op);
    });
    IRRewriter rewriter(&getContext());
    for (Operation *op : llvm::concat<Operation *>(turns[0], turns[1], turns[2])) {
      if (isOpTriviallyDead(op))
        rewriter.eraseOp(op);
      else if (failed(gg::convertToLinalg(rewriter, op)))
        return signalPassFailure();
    }
    eraseLayouts(getOperation());
  }
};

} // namespace

LogicalResult gg::convertToLinalg(RewriterBase &rewriter, Operation *op) {
  if (failed(checkConvertible(op)))
    return failure();
  auto epilogue = dyn_cast<EpilogueOp>(op);
  if (MatmulOp matmul = epilogue ? epilogue.getMatmul() : dyn_cast<MatmulOp>(op)) {
    if (const auto values = getConstantValues(matmul);
        values && failed(matmul.verifyValues(*values)))
      return failure();
    sizesToOffsets(rewriter, matmul);
  }
  portable::LoopBuilder b(op->getLoc(), op, rewriter.getListener());
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<AmaxOp, CombineOp, DequantizeOp, EpilogueOp, GatherOp, HistogramOp, MatmulOp,
            QuantizeOp, RouteOp, ScatterOp, SumRowsOp>([&](auto known) {
        rewriter.replaceOp(op, portable::express(b, known));
        return success();
      })
      .Default([](Operation *other) { return other->emitOpError("has no form in linalg"); });
}
