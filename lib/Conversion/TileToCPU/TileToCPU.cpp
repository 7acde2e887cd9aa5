//===- TileToCPU.cpp - A kernel as a function for worker threads ----------===//

#include "X86.h"
#include "gg/Conversion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg {
#define GEN_PASS_DEF_CONVERTTILETOCPUPASS
#include "gg/Conversion/Passes.h.inc"
} // namespace gg

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// A worker is a block with one thread, and its scratch memory is that block's shared memory.
class CpuLowering : public KernelLowering {
public:
  CpuLowering(KernelOp kernel, ArgumentBlock arguments, const Extensions &extensions)
      : KernelLowering(kernel, std::move(arguments)), extensions(extensions) {}

private:
  SmallVector<Type> parameterTypes() override {
    return {pointerTo(0), e.getI32Type(), e.getI32Type(), pointerTo(0)};
  }

  Value begin() override {
    constexpr unsigned kScratch = 3;
    arguments.plan.sharedBytes = int(*kernel.getSharedBytes());
    function.setArgAttr(kScratch, LLVM::LLVMDialect::getNoAliasAttrName(), e.getUnitAttr());
    // A loop that packs a row must not become a call of memcpy, apart from its prefetches.
    function.setPassthroughAttr(e.getStrArrayAttr({"no-builtins"}));
    decoder.foldScales();
    return function.getArgument(kScratch);
  }

  std::optional<Values> lower(Operation *op) override {
    if (auto touch = dyn_cast<TouchOp>(op)) {
      constexpr int kIntoL2 = 2;
      e.make<LLVM::Prefetch>(lanePointer(touch), /*rw=*/0, kIntoL2, /*cache=*/1);
      return Values();
    }
    if (auto mma = dyn_cast<BlockMmaOp>(op)) {
      usesAmx = extensions.contains("amx-bf16");
      (usesAmx ? multiplyWithAmx : multiplyWithoutAmx)(*this, mma);
      return Values();
    }
    if (auto decode = dyn_cast<DecodeOp>(op))
      return Values{decoder.decode(decode)};
    return KernelLowering::lower(op);
  }

  /// The thread's other users of AMX have shapes of their own, so each launch sets them anew.
  void holdAmxRegisters() {
    const SmallVector<int8_t> shapes = describeAmxRegisters();
    const auto guard = atEntry();
    callX86(e, "ldtilecfg", {}, declareTable(*this, "shapes", e.getI8Type(), ArrayRef(shapes)));
    e.setInsertionPoint(function.back().getTerminator());
    callX86(e, "tilerelease", {}, {});
  }

  void finish() override {
    if (usesAmx)
      holdAmxRegisters();
    // LLVM would round to bf16 with one call for each element, or with an instruction that flushes
    // tiny values.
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

  const Extensions &extensions;
  Decoder decoder{*this, extensions};
  bool usesAmx = false;
};

struct ConvertTileToCPU : gg::impl::ConvertTileToCPUPassBase<ConvertTileToCPU> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(lowerKernels<CpuLowering>(getOperation(), Backend::CPU,
                                         Extensions(llvm::from_range, extensions))))
      signalPassFailure();
  }
};

} // namespace
