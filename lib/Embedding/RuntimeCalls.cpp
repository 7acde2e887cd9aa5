//===- RuntimeCalls.cpp - grouped_mm inside another pipeline --------------===//

#include "gg/Embedding/RuntimeCalls.h"

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Pass/Pass.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using grouped_mm::MatmulOp;

namespace {

constexpr StringLiteral kEntryPoint = "ggCall";
constexpr int64_t kMaxAlignment = 16;

MemRefType bufferType(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  return MemRefType::get(type.getShape(), type.getElementType());
}

int64_t elementSize(ShapedType type) { return type.getElementTypeBitWidth() / 8; }

/// A matrix's type, with the layout that its buffer will have: packed rows.
RankedTensorType asPacked(Value matrix) {
  auto type = cast<RankedTensorType>(matrix.getType());
  const int64_t columns = type.getShape().back();
  const int64_t rowBytes = elementSize(type) * (ShapedType::isDynamic(columns) ? 1 : columns);
  const int64_t align = std::gcd<int64_t>(rowBytes, grouped_mm::getLayout(matrix).getAlign());
  return type.cloneWithEncoding(
      grouped_mm::LayoutAttr::get(type.getContext(), grouped_mm::Order::RowMajor, align));
}

/// The op as a function of its operands. The one that it accumulates onto is the last.
std::string outline(MatmulOp op) {
  SmallVector<Type> types(op->getOperandTypes());
  const RankedTensorType result = asPacked(op.getResult());
  types[0] = asPacked(op.getLhs());
  types[1] = asPacked(op.getRhs());
  if (op.getAccumulate())
    types.back() = result;

  OpBuilder b(op.getContext());
  OwningOpRef<func::FuncOp> function =
      func::FuncOp::create(op.getLoc(), "matmul", b.getFunctionType(types, result));
  b.setInsertionPointToStart(function->addEntryBlock());
  Operation *copy = b.clone(*op);
  copy->setOperands(function->getArguments());
  copy->getResult(0).setType(result);
  // They may be of dialects that libgg does not have.
  copy->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  func::ReturnOp::create(b, op.getLoc(), copy->getResults());

  // The embedder's command line sets the default flags, and may have asked for locations.
  OpPrintingFlags flags;
  flags.enableDebugInfo(false).useLocalScope();
  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream, flags);
  return text;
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
  Value bytes = arith::ConstantIndexOp::create(b, elementSize(type));
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    bytes = b.createOrFold<arith::MulIOp>(bytes, b.createOrFold<memref::DimOp>(buffer, dim));
  return bytes;
}

/// A function of the buffers, so that the passes after this one see which of them a call uses.
func::FuncOp createWrapper(MatmulOp op, TypeRange buffers, func::FuncOp entryPoint,
                           SymbolTable &symbols) {
  ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
  const std::string text = outline(op) + '\0';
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
                            op.getAccumulate() ? arith::ConstantIndexOp::create(b, 0)
                                               : byteSize(b, wrapper.getArguments().back())};
  func::CallOp::create(b, entryPoint, operands);
  func::ReturnOp::create(b);
  return wrapper;
}

/// `buffers` are those of the op's operands.
Value extentOf(ImplicitLocOpBuilder &b, MatmulOp op, ValueRange buffers, char symbol) {
  if (const int64_t known = op.getExtents()[symbol]; ShapedType::isStatic(known))
    return arith::ConstantIndexOp::create(b, known);
  // lhs, rhs and the offsets come first in both lists, and have every symbol between them.
  for (auto [tensor, buffer] : llvm::zip(op.getNamedTensors(), buffers))
    if (const size_t dim = tensor.symbols.find(symbol); dim != StringRef::npos)
      return memref::DimOp::create(b, buffer, int64_t(dim));
  llvm_unreachable("no operand has this dimension of the result");
}

void lower(MatmulOp op, func::FuncOp entryPoint, SymbolTable &symbols) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> buffers;
  for (const Value tensor : op->getOperands())
    buffers.push_back(bufferization::ToBufferOp::create(b, bufferType(tensor.getType()), tensor,
                                                        /*read_only=*/true));
  SmallVector<Value> sizes;
  for (auto [symbol, size] :
       llvm::zip(op.getNamedTensors().back().symbols, op.getType().getShape()))
    if (ShapedType::isDynamic(size))
      sizes.push_back(extentOf(b, op, buffers, symbol));
  const Value result = memref::AllocOp::create(b, bufferType(op.getType()), sizes,
                                               b.getI64IntegerAttr(kMaxAlignment));
  if (op.getAccumulate())
    memref::CopyOp::create(b, buffers.pop_back_val(), result);
  buffers.push_back(result);

  func::CallOp::create(b, createWrapper(op, ValueRange(buffers).getTypes(), entryPoint, symbols),
                       buffers);
  op.replaceAllUsesWith(bufferization::ToTensorOp::create(b, op.getType(), result,
                                                          /*restrict=*/true, /*writable=*/true)
                            .getResult());
  op.erase();
}

FailureOr<func::FuncOp> declareEntryPoint(SymbolTable &symbols) {
  OpBuilder b(symbols.getOp()->getContext());
  const Type index = b.getIndexType();
  const FunctionType type =
      b.getFunctionType({LLVM::LLVMPointerType::get(b.getContext()), index, index, index}, {});
  if (Operation *existing = symbols.lookup(kEntryPoint)) {
    auto function = dyn_cast<func::FuncOp>(existing);
    if (function && function.getFunctionType() == type)
      return function;
    return existing->emitError() << "@" << kEntryPoint
                                 << " is the name of gg's entry point, a func.func of type "
                                 << type;
  }
  auto function = func::FuncOp::create(symbols.getOp()->getLoc(), kEntryPoint, type);
  function.setPrivate();
  symbols.insert(function);
  return function;
}

struct LowerToRuntimeCalls : PassWrapper<LowerToRuntimeCalls, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerToRuntimeCalls)

  StringRef getArgument() const override { return "gg-lower-to-runtime-calls"; }
  StringRef getDescription() const override {
    return "Turn each grouped_mm.matmul, wherever it stands, into a call of libgg";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, bufferization::BufferizationDialect, func::FuncDialect,
                    LLVM::LLVMDialect, memref::MemRefDialect>();
  }

  void runOnOperation() override {
    SymbolTableCollection tables;
    const WalkResult result = getOperation().walk([&](MatmulOp op) {
      const auto values = grouped_mm::getConstantValues(op);
      if (values && failed(op.verifyValues(*values)))
        return WalkResult::interrupt();
      SymbolTable &symbols = tables.getSymbolTable(SymbolTable::getNearestSymbolTable(op));
      const FailureOr<func::FuncOp> entryPoint = declareEntryPoint(symbols);
      if (failed(entryPoint))
        return WalkResult::interrupt();
      lower(op, *entryPoint, symbols);
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};

} // namespace

std::unique_ptr<Pass> gg::createLowerToRuntimeCallsPass() {
  return std::make_unique<LowerToRuntimeCalls>();
}

void gg::registerLowerToRuntimeCallsPass() { registerPass(createLowerToRuntimeCallsPass); }
