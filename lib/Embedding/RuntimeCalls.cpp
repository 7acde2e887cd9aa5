//===- RuntimeCalls.cpp - grouped_mm inside another pipeline --------------===//

#include "gg/Embedding/RuntimeCalls.h"

#include "Outline.h"
#include "Wrapper.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;
using namespace gg;
using grouped_mm::Fusion;
using grouped_mm::MatmulOp;

namespace {

constexpr int64_t kMaxAlignment = 16;

MemRefType bufferType(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// `buffers` holds that of each tensor that the kernel reads.
Value extentOf(ImplicitLocOpBuilder &b, const Fusion &fusion, const IRMapping &buffers,
               char symbol) {
  if (const int64_t known = fusion.matmul.getExtents()[symbol]; ShapedType::isStatic(known))
    return arith::ConstantIndexOp::create(b, known);
  for (const grouped_mm::Buffer &input : fusion.inputs())
    if (const size_t dim = input.symbols.find(symbol);
        dim != StringRef::npos && input.blocks[dim] == 1)
      return memref::DimOp::create(b, buffers.lookup(input.value), int64_t(dim));
  llvm_unreachable("no operand has this dimension of the result");
}

Value allocate(ImplicitLocOpBuilder &b, const Fusion &fusion, const IRMapping &buffers,
               const grouped_mm::Buffer &result) {
  const MemRefType type = bufferType(result.value.getType());
  SmallVector<Value> sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (type.isDynamicDim(dim))
      sizes.push_back(result.into ? memref::DimOp::create(b, buffers.lookup(result.into), dim)
                                  : extentOf(b, fusion, buffers, result.symbols[dim]));
  return memref::AllocOp::create(b, type, sizes, b.getI64IntegerAttr(kMaxAlignment));
}

/// The op that the call takes the place of.
FailureOr<Operation *> findLast(const Fusion &fusion) {
  Operation *last = fusion.matmul;
  for (const grouped_mm::Output &output : fusion.outputs)
    if (Operation *op = output.stored().getDefiningOp(); last->isBeforeInBlock(op))
      last = op;
  for (const grouped_mm::Output &output : fusion.outputs)
    for (Operation *user : output.stored().getUsers())
      if (Operation *op = last->getBlock()->findAncestorOpInBlock(*user);
          op && !last->isBeforeInBlock(op))
        return user->emitOpError("uses a result of a matmul before its last scatter, but one call "
                                 "makes all of them");
  return last;
}

LogicalResult lower(const Fusion &fusion, SymbolTable &symbols) {
  const FailureOr<Operation *> last = findLast(fusion);
  if (failed(last) || failed(verifyPackable(fusion)))
    return failure();
  ImplicitLocOpBuilder b(fusion.matmul.getLoc(), *last);
  const SmallVector<OpOperand *> operands = listOutsideOperands(fusion);
  IRMapping read;
  SmallVector<Value> buffers;
  for (OpOperand *operand : operands) {
    const Value tensor = operand->get();
    buffers.push_back(bufferization::ToBufferOp::create(b, bufferType(tensor.getType()), tensor,
                                                        /*read_only=*/true));
    read.map(tensor, buffers.back());
  }
  SmallVector<Value> written;
  for (const grouped_mm::Buffer &result : fusion.results()) {
    written.push_back(allocate(b, fusion, read, result));
    if (!result.into) {
      buffers.push_back(written.back());
      continue;
    }
    // The tensor that is written in place keeps its value.
    const auto *place = llvm::find(operands, findInPlaceOperand(result.value.getDefiningOp()));
    memref::CopyOp::create(b, std::exchange(buffers[place - operands.begin()], written.back()),
                           written.back());
  }

  const auto isWritten = llvm::map_to_vector(
      buffers, [&](Value buffer) { return llvm::is_contained(written, buffer); });
  const FailureOr<func::FuncOp> wrapper =
      createWrapper(fusion, ValueRange(buffers).getTypes(), isWritten, symbols);
  if (failed(wrapper))
    return failure();
  func::CallOp::create(b, *wrapper, buffers);
  for (auto [output, buffer] : llvm::zip(fusion.outputs, written))
    output.stored().replaceAllUsesWith(bufferization::ToTensorOp::create(
        b, output.stored().getType(), buffer, /*restrict=*/true, /*writable=*/true));
  // A dequantize or a gather may serve another matmul too.
  const SmallVector<Operation *> ops = fusion.ops();
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty())
      op->erase();
  return success();
}

LogicalResult refuseLeftovers(ModuleOp module) {
  const WalkResult result = module.walk([](Operation *op) -> WalkResult {
    if (!isa_and_present<grouped_mm::GroupedMMDialect>(op->getDialect()))
      return success();
    if (!op->use_empty())
      return op->emitOpError(
          "cannot become a runtime call; compile a function that holds it alone");
    op->erase();
    return success();
  });
  return failure(result.wasInterrupted());
}

struct LowerToRuntimeCalls : PassWrapper<LowerToRuntimeCalls, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerToRuntimeCalls)

  StringRef getArgument() const override { return "gg-lower-to-runtime-calls"; }
  StringRef getDescription() const override {
    return "Turn each grouped_mm.matmul, with the ops that fuse into it, into a call of libgg";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, bufferization::BufferizationDialect, func::FuncDialect,
                    LLVM::LLVMDialect, memref::MemRefDialect>();
  }

  void runOnOperation() override {
    SymbolTableCollection tables;
    SmallVector<MatmulOp> matmuls;
    getOperation().walk([&](MatmulOp op) { matmuls.push_back(op); });
    for (MatmulOp op : matmuls) {
      const auto values = grouped_mm::getConstantValues(op);
      if ((values && failed(op.verifyValues(*values))) ||
          failed(lower(Fusion(op), tables.getSymbolTable(SymbolTable::getNearestSymbolTable(op)))))
        return signalPassFailure();
    }
    if (failed(refuseLeftovers(getOperation())))
      signalPassFailure();
  }
};

} // namespace

std::unique_ptr<Pass> gg::createLowerToRuntimeCallsPass() {
  return std::make_unique<LowerToRuntimeCalls>();
}

void gg::registerLowerToRuntimeCallsPass() { registerPass(createLowerToRuntimeCallsPass); }
