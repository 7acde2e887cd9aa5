//===- TileToCPU.cpp - A kernel as a function for worker threads ----------===//

#include "../TileToLLVM/KernelLowering.h"
#include "gg/Conversion/Passes.h"

#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gg {
#define GEN_PASS_DEF_CONVERTTILETOCPUPASS
#include "gg/Conversion/Passes.h.inc"
} // namespace gg

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// A worker is a block with one thread, and its stack is that block's shared memory.
class CpuLowering : public KernelLowering {
public:
  using KernelLowering::KernelLowering;

private:
  SmallVector<Type> parameterTypes() override {
    return {pointerTo(0), e.getI32Type(), e.getI32Type()};
  }

  Value begin() override {
    constexpr unsigned kCacheLine = 64;
    return e.make<LLVM::AllocaOp>(pointerTo(0), e.getI8Type(), e.integer(*kernel.getSharedBytes()),
                                  kCacheLine);
  }

  /// LLVM would round to bf16 in a library call, or with an instruction that flushes tiny values.
  void finish() override {
    RewritePatternSet patterns(e.getContext());
    arith::populateExpandBFloat16Patterns(patterns);
    walkAndApplyPatterns(function, std::move(patterns));
  }

  Value readThreadId() override { return e.integer(0); }
  Value readBlockId() override { return function.getArgument(1); }
  Value readBlockCount() override { return function.getArgument(2); }
  unsigned alignmentOf(Type vector) override {
    return cast<VectorType>(vector).getElementTypeBitWidth() / 8;
  }

  std::optional<Values> lower(Operation *op) override {
    if (auto first = dyn_cast<FirstLaneOp>(op))
      return Values{e.select(first.getCondition(), 0, 1)};
    return KernelLowering::lower(op);
  }
};

struct ConvertTileToCPU : gg::impl::ConvertTileToCPUPassBase<ConvertTileToCPU> {
  void runOnOperation() override {
    if (failed(lowerKernels<CpuLowering>(getOperation(), Backend::CPU)))
      signalPassFailure();
  }
};

} // namespace
