//===- LowerRows.cpp - From a row op to its kernel ------------------------===//

#include "RowKernel.h"
#include "gg/Dialect/GroupedMM/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_LOWERROWSPASS
#include "gg/Dialect/GroupedMM/Passes.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

template <typename Op>
LogicalResult lower(Op op) {
  const auto recorded = op->template getAttrOfType<StringAttr>("target");
  const StringRef name = recorded ? recorded.getValue() : "cpu";
  const gg::Target *target = gg::findTarget(name);
  if (!target)
    return op.emitError(gg::describeUnknownTarget(name));
  RowKernel kernel(op, *target);
  buildKernel(kernel, op);
  return success();
}

struct LowerRows : gg::grouped_mm::impl::LowerRowsPassBase<LowerRows> {
  void runOnOperation() override {
    // Those that join a matmul's kernel are left for --gg-tile.
    DenseSet<Operation *> fused;
    getOperation()->walk([&](MatmulOp op) { fused.insert_range(Fusion(op).ops()); });
    getOperation()->walk([&](Operation *op) {
      if (fused.contains(op) || !isRowOp(op))
        return;
      TypeSwitch<Operation *>(op)
          .Case<AmaxOp, CombineOp, DequantizeOp, HistogramOp, QuantizeOp, RouteOp, SumRowsOp>(
              [&](auto known) {
                if (failed(lower(known)))
                  signalPassFailure();
              });
    });
  }
};

} // namespace
