//===- VerifyOffsets.cpp - Offsets that the IR proves wrong ---------------===//

#include "gg/Dialect/GroupedMM/Passes.h"
#include "gg/Dialect/GroupedMM/Sizes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_VERIFYOFFSETSPASS
#include "gg/Dialect/GroupedMM/Passes.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

struct VerifyOffsets : gg::grouped_mm::impl::VerifyOffsetsPassBase<VerifyOffsets> {
  void runOnOperation() override {
    OpBuilder b(&getContext());
    getOperation()->walk([&](MatmulOp op) {
      const std::optional<SmallVector<int64_t>> values = getConstantValues(op);
      if (!values)
        return sizesToOffsets(b, op);
      if (failed(op.verifyValues(*values)))
        return signalPassFailure();
      if (op.getOffsets()) {
        op.getOffsetsMutable().clear();
        op.setStaticOffsets(*values);
        op.setSizes(false);
      }
    });
  }
};

} // namespace
