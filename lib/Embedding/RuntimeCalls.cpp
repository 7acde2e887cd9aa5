//===- RuntimeCalls.cpp - grouped_mm inside another pipeline --------------===//

#include "gg/Embedding/RuntimeCalls.h"

#include "BufferLowering.h"
#include "Wrapper.h"
#include "gg/Dialect/GroupedMM/Shapes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace gg {
#define GEN_PASS_DEF_LOWERTORUNTIMECALLSPASS
#include "gg/Embedding/RuntimeCalls.h.inc"
} // namespace gg

using namespace mlir;
using namespace gg;

namespace {

constexpr int64_t kAlignment = 16;

/// Nothing is known yet of which tensors may be overwritten, or of how their buffers will lie.
class BeforeBufferization : public BufferLowering {
public:
  using BufferLowering::BufferLowering;

private:
  Attribute findMemorySpace(Value tensor) {
    const auto type = bufferization::getBufferType(tensor, options, state);
    return succeeded(type) ? cast<BaseMemRefType>(*type).getMemorySpace() : nullptr;
  }

  Value allocateIn(Attribute space, Value like, ValueRange sizes) {
    const BaseMemRefType type = bufferization::getMemRefTypeWithStaticIdentityLayout(
        cast<TensorType>(like.getType()), space);
    return memref::AllocOp::create(rewriter, like.getLoc(), cast<MemRefType>(type), sizes,
                                   rewriter.getI64IntegerAttr(kAlignment));
  }

  FailureOr<Value> getBuffer(Value tensor, bool updated) override {
    const Location at = rewriter.getInsertionPoint()->getLoc();
    const Attribute space = findMemorySpace(tensor);
    // Any buffer can be cast to a dynamic layout, so bufferization has no reason to copy. One that
    // is copied here is packed: upstream needs a library of its own to copy any other.
    const BaseMemRefType type = (updated ? bufferization::getMemRefTypeWithStaticIdentityLayout
                                         : bufferization::getMemRefTypeWithFullyDynamicLayout)(
        cast<TensorType>(tensor.getType()), space);
    const Value buffer =
        bufferization::ToBufferOp::create(rewriter, at, type, tensor, /*read_only=*/true);
    if (!updated)
      return buffer;
    SmallVector<Value> sizes;
    bufferization::populateDynamicDimSizes(rewriter, at, buffer, sizes);
    const Value copy = allocateIn(space, tensor, sizes);
    memref::CopyOp::create(rewriter, at, buffer, copy);
    return copy;
  }

  FailureOr<Value> allocate(Value result, ValueRange sizes) override {
    Operation *op = result.getDefiningOp();
    while (mayDefer(op->getOpOperand(0)))
      op = op->getOperand(0).getDefiningOp();
    return allocateIn(findMemorySpace(op->getOperand(0)), result, sizes);
  }

  Value getTensor(OpResult result, Value buffer) override {
    const Location at = result.getLoc();
    const Value tensor = bufferization::ToTensorOp::create(rewriter, at, result.getType(), buffer,
                                                           /*restrict=*/true, /*writable=*/true);
    // A loop must yield the buffer that it was given.
    OpOperand *updated = findInPlaceOperand(result.getOwner());
    if (!updated || !result.getOwner()->getParentOfType<LoopLikeOpInterface>())
      return tensor;
    return linalg::CopyOp::create(rewriter, at, tensor, updated->get()).getResult(0);
  }

  bool mayOverwrite(OpResult) override { return false; }

  const bufferization::BufferizationOptions options;
  const bufferization::BufferizationState state;
};

/// A unit takes later ops with it, and this tells which are left.
struct Pending : RewriterBase::Listener {
  void notifyOperationErased(Operation *op) override { left.erase(op); }

  DenseSet<Operation *> left;
};

LogicalResult lowerTensors(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_present<grouped_mm::GroupedMMDialect>(op->getDialect()) && op->getNumResults() > 0)
      ops.push_back(op);
  });
  Pending pending;
  pending.left.insert_range(ops);
  IRRewriter rewriter(module.getContext(), &pending);
  BeforeBufferization lowering(rewriter);
  for (Operation *op : ops)
    if (pending.left.contains(op) && (failed(verifyConstants(op)) || failed(lowering.lower(op))))
      return failure();
  return success();
}

struct LowerToRuntimeCalls : gg::impl::LowerToRuntimeCallsPassBase<LowerToRuntimeCalls> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(lowerTensors(getOperation())))
      return signalPassFailure();
    SymbolTableCollection tables;
    SmallVector<grouped_mm::CallOp> calls;
    getOperation().walk([&](grouped_mm::CallOp op) { calls.push_back(op); });
    for (grouped_mm::CallOp op : calls) {
      const FailureOr<func::FuncOp> wrapper = createWrapper(
          op, packedFp4, tables.getSymbolTable(SymbolTable::getNearestSymbolTable(op)));
      if (failed(wrapper))
        return signalPassFailure();
      IRRewriter(op).replaceOpWithNewOp<func::CallOp>(op, *wrapper, op.getBuffers());
    }
    grouped_mm::eraseLayouts(getOperation());
  }
};

} // namespace
