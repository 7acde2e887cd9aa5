//===- TileToCPU.cpp - A kernel as a function for worker threads ----------===//

#include "../TileToLLVM/KernelLowering.h"
#include "gg/Conversion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"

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

  /// LLVM would round to bf16 with one call for each element, or with an instruction that flushes
  /// tiny values.
  void finish() override {
    for (arith::TruncFOp op : collect<arith::TruncFOp>(function)) {
      if (getElementTypeOrSelf(op.getType()).isBF16()) {
        e.setInsertionPoint(op);
        replace(op, roundToBF16(op.getIn()));
      }
    }
  }

  /// To nearest, ties to even: the upper half of an f32 is its bf16.
  Value roundToBF16(Value value) {
    auto typeOf = [&](Type element) -> Type {
      auto vector = dyn_cast<VectorType>(value.getType());
      return vector ? vector.clone(element) : element;
    };
    const Type words = typeOf(e.getI32Type());
    auto constant = [&](int32_t bits) { return e.number(words, bits); };
    auto upperHalf = [&](Value bits) -> Value {
      return e.make<arith::ShRUIOp>(bits, constant(16));
    };
    const Value bits = bitcast(value, words);
    const Value odd = e.make<arith::AndIOp>(upperHalf(bits), constant(1));
    const Value rounded = e.make<arith::AddIOp>(e.make<arith::AddIOp>(bits, odd), constant(0x7fff));
    const Value isNaN = e.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, value, value);
    // A constant NaN would let LLVM select between bf16 values, which takes that call again.
    const Value quiet = e.make<arith::OrIOp>(bits, constant(0x400000));
    const Value result = upperHalf(e.make<arith::SelectOp>(isNaN, quiet, rounded));
    return bitcast(e.make<arith::TruncIOp>(typeOf(e.getI16Type()), result),
                   typeOf(e.getBF16Type()));
  }

  Value readThreadId() override { return e.integer(0); }
  Value readBlockId() override { return function.getArgument(1); }
  Value readBlockCount() override { return function.getArgument(2); }
  unsigned alignmentOf(Type vector) override {
    return cast<VectorType>(vector).getElementTypeBitWidth() / 8;
  }
  Int shuffle(Int value, Int, bool) override { return value; }
  Value ballot(Value condition) override { return condition; }
};

struct ConvertTileToCPU : gg::impl::ConvertTileToCPUPassBase<ConvertTileToCPU> {
  void runOnOperation() override {
    if (failed(lowerKernels<CpuLowering>(getOperation(), Backend::CPU)))
      signalPassFailure();
  }
};

} // namespace
