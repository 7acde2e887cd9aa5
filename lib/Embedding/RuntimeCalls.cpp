//===- RuntimeCalls.cpp - grouped_mm inside another pipeline --------------===//

#include "gg/Embedding/RuntimeCalls.h"

#include "Outline.h"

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

/// Stores a GgBuffer for each buffer, and returns the address of the first.
Value describe(ImplicitLocOpBuilder &b, ValueRange buffers) {
  constexpr int64_t kWords = sizeof(GgBuffer) / sizeof(int64_t);
  auto index = [&](int64_t value) -> Value { return arith::ConstantIndexOp::create(b, value); };
  const Value table = memref::AllocaOp::create(
      b, MemRefType::get({int64_t(buffers.size()), kWords}, b.getIndexType()));
  for (auto [number, buffer] : llvm::enumerate(buffers)) {
    const Value row = index(int64_t(number));
    auto store = [&](size_t field, int64_t element, Value value) {
      const Value column = index(int64_t(field / sizeof(int64_t)) + element);
      memref::StoreOp::create(b, value, table, ValueRange{row, column});
    };
    auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
    const auto rank = int64_t(metadata.getSizes().size());
    store(offsetof(GgBuffer, data), 0, memref::ExtractAlignedPointerAsIndexOp::create(b, buffer));
    store(offsetof(GgBuffer, rank), 0, index(rank));
    for (int64_t dim = 0; dim < rank; ++dim) {
      store(offsetof(GgBuffer, sizes), dim, metadata.getSizes()[dim]);
      store(offsetof(GgBuffer, strides), dim, metadata.getStrides()[dim]);
    }
  }
  return memref::ExtractAlignedPointerAsIndexOp::create(b, table);
}

Value byteSize(ImplicitLocOpBuilder &b, Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  Value bytes = arith::ConstantIndexOp::create(b, type.getElementTypeBitWidth() / 8);
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    bytes = b.createOrFold<arith::MulIOp>(bytes, b.createOrFold<memref::DimOp>(buffer, dim));
  return bytes;
}

/// ggCall, or for several results ggCallMany.
FailureOr<func::FuncOp> declareEntryPoint(SymbolTable &symbols, size_t results) {
  const StringRef name = results > 1 ? "ggCallMany" : "ggCall";
  OpBuilder b(symbols.getOp()->getContext());
  const Type index = b.getIndexType();
  const FunctionType type =
      b.getFunctionType({LLVM::LLVMPointerType::get(b.getContext()), index, index, index}, {});
  if (Operation *existing = symbols.lookup(name)) {
    auto function = dyn_cast<func::FuncOp>(existing);
    if (function && function.getFunctionType() == type)
      return function;
    return existing->emitError() << "@" << name
                                 << " is the name of gg's entry point, a func.func of type "
                                 << type;
  }
  auto function = func::FuncOp::create(symbols.getOp()->getLoc(), name, type);
  function.setPrivate();
  symbols.insert(function);
  return function;
}

/// The entry point's last argument, where so many of the last buffers are results.
Value measureResults(ImplicitLocOpBuilder &b, ValueRange buffers, size_t results) {
  auto bytes = [&](size_t number) {
    return number + results < buffers.size() ? arith::ConstantIndexOp::create(b, 0)
                                             : byteSize(b, buffers[number]);
  };
  if (results <= 1)
    return bytes(buffers.size() - 1);
  const Value list =
      memref::AllocaOp::create(b, MemRefType::get({int64_t(buffers.size())}, b.getIndexType()));
  for (size_t number = 0; number < buffers.size(); ++number) {
    const Value place = arith::ConstantIndexOp::create(b, int64_t(number));
    memref::StoreOp::create(b, bytes(number), list, place);
  }
  return memref::ExtractAlignedPointerAsIndexOp::create(b, list);
}

/// A function of the buffers, so that the passes after this one see which of them a call uses.
FailureOr<func::FuncOp> createWrapper(const Fusion &fusion, TypeRange buffers, size_t results,
                                      SymbolTable &symbols) {
  const FailureOr<func::FuncOp> entryPoint = declareEntryPoint(symbols, results);
  if (failed(entryPoint))
    return failure();
  ImplicitLocOpBuilder b(fusion.matmul.getLoc(), fusion.matmul.getContext());
  const std::string text = outline(fusion) + '\0';
  auto global = LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), text.size()),
                                       /*isConstant=*/true, LLVM::Linkage::Private, "gg_matmul_ir",
                                       b.getStringAttr(text));
  symbols.insert(global);
  auto wrapper = func::FuncOp::create(b, "gg_matmul", b.getFunctionType(buffers, {}));
  wrapper.setPrivate();
  wrapper.setNoInline(true);
  symbols.insert(wrapper);

  b.setInsertionPointToStart(wrapper.addEntryBlock());
  const Value operands[] = {LLVM::AddressOfOp::create(b, global),
                            describe(b, wrapper.getArguments()),
                            arith::ConstantIndexOp::create(b, int64_t(buffers.size())),
                            measureResults(b, wrapper.getArguments(), results)};
  func::CallOp::create(b, *entryPoint, operands);
  func::ReturnOp::create(b);
  return wrapper;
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

  const FailureOr<func::FuncOp> wrapper = createWrapper(fusion, ValueRange(buffers).getTypes(),
                                                        buffers.size() - operands.size(), symbols);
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
