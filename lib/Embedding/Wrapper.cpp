//===- Wrapper.cpp - A function that calls libgg's entry point ------------===//

#include "Wrapper.h"

#include "Unit.h"
#include "gg-c/gg.h"
#include "gg/Embedding/CallAttributes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using gg::grouped_mm::CallOp;

namespace {

class Arguments {
public:
  Arguments(ImplicitLocOpBuilder &b, ValueRange buffers, bool packedFp4)
      : b(b), buffers(buffers), packedFp4(packedFp4) {}

  /// Stores a GgBuffer for each buffer, and returns the address of the first.
  Value describe() {
    constexpr int64_t kWords = sizeof(GgBuffer) / sizeof(int64_t);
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
      store(offsetof(GgBuffer, data), 0, address(buffer, metadata.getOffset()));
      store(offsetof(GgBuffer, rank), 0, index(rank));
      for (int64_t dim = 0; dim < rank; ++dim) {
        store(offsetof(GgBuffer, sizes), dim, metadata.getSizes()[dim]);
        store(offsetof(GgBuffer, strides), dim, metadata.getStrides()[dim]);
      }
    }
    return memref::ExtractAlignedPointerAsIndexOp::create(b, table);
  }

  /// Of a buffer's elements, without the gaps between them.
  Value countBytes(Value buffer) {
    Value elements = index(1);
    for (int64_t dim = 0; dim < cast<MemRefType>(buffer.getType()).getRank(); ++dim)
      elements =
          b.createOrFold<arith::MulIOp>(elements, b.createOrFold<memref::DimOp>(buffer, dim));
    return toBytes(buffer, elements);
  }

  /// Stores that count for each buffer that is written, and 0 for the others.
  Value listBytes(ArrayRef<int64_t> writes) {
    const Value list =
        memref::AllocaOp::create(b, MemRefType::get({int64_t(buffers.size())}, b.getIndexType()));
    for (auto [number, buffer] : llvm::enumerate(buffers)) {
      const Value bytes = llvm::is_contained(writes, number) ? countBytes(buffer) : index(0);
      memref::StoreOp::create(b, bytes, list, index(int64_t(number)));
    }
    return memref::ExtractAlignedPointerAsIndexOp::create(b, list);
  }

  Value index(int64_t value) { return arith::ConstantIndexOp::create(b, value); }

private:
  static unsigned bitsOf(Value buffer) {
    return cast<MemRefType>(buffer.getType()).getElementTypeBitWidth();
  }
  bool isPacked(Value buffer) const { return packedFp4 && bitsOf(buffer) < 8; }

  Value toBytes(Value buffer, Value elements) {
    return isPacked(buffer) ? b.createOrFold<arith::DivUIOp>(elements, index(2))
                            : b.createOrFold<arith::MulIOp>(
                                  elements, index(llvm::divideCeil(bitsOf(buffer), 8)));
  }

  /// One that lies within a byte is null, which the launch refuses.
  Value address(Value buffer, Value offset) {
    const Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
    const Value first = b.createOrFold<arith::AddIOp>(base, toBytes(buffer, offset));
    if (!isPacked(buffer))
      return first;
    const Value odd = arith::IndexCastUIOp::create(b, b.getI1Type(), offset);
    return arith::SelectOp::create(b, odd, index(0), first);
  }

  ImplicitLocOpBuilder &b;
  const ValueRange buffers;
  const bool packedFp4;
};

/// It is no `func.func`, as upstream would give that the name and the arguments of a C wrapper.
FailureOr<LLVM::LLVMFuncOp> declareEntryPoint(SymbolTable &symbols, StringRef name) {
  OpBuilder b(symbols.getOp()->getContext());
  const Type word = b.getI64Type();
  const auto type =
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                  {LLVM::LLVMPointerType::get(b.getContext()), word, word, word});
  if (Operation *existing = symbols.lookup(name)) {
    auto function = dyn_cast<LLVM::LLVMFuncOp>(existing);
    if (function && function.getFunctionType() == type)
      return function;
    return existing->emitError() << "@" << name
                                 << " is the name of gg's entry point, an llvm.func of type "
                                 << type;
  }
  auto function = LLVM::LLVMFuncOp::create(b, symbols.getOp()->getLoc(), name, type);
  symbols.insert(function);
  return function;
}

FailureOr<std::string> markAsPacked(CallOp call) {
  const OwningOpRef<Operation *> function = parseSourceString(
      call.getFunction(), ParserConfig(call.getContext()), "the function of a grouped_mm.call");
  if (!function)
    return failure();
  function.get()->setAttr(gg::kPackedFp4Attribute, UnitAttr::get(call.getContext()));
  function.get()->setLoc(call.getLoc());
  return gg::printFunction(*function);
}

/// Such as "gg_matmul", after the function's own name.
std::string nameWrapper(CallOp call) {
  StringRef text = call.getFunction();
  return text.consume_front("func.func @")
             ? ("gg_" + text.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; })).str()
             : "gg_call";
}

} // namespace

FailureOr<func::FuncOp> gg::createWrapper(CallOp call, bool packedFp4, SymbolTable &symbols) {
  const auto count = int64_t(call.getBuffers().size());
  const bool writesOnlyLast = call.getWrites() == ArrayRef(count - 1);
  const FailureOr<LLVM::LLVMFuncOp> entryPoint =
      declareEntryPoint(symbols, writesOnlyLast ? "ggCall" : "ggCallMany");
  FailureOr<std::string> text = packedFp4 ? markAsPacked(call) : call.getFunction().str();
  if (failed(entryPoint) || failed(text))
    return failure();
  text->push_back('\0');

  ImplicitLocOpBuilder b(call.getLoc(), call.getContext());
  const std::string name = nameWrapper(call);
  auto global = LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), text->size()),
                                       /*isConstant=*/true, LLVM::Linkage::Private, name + "_ir",
                                       b.getStringAttr(*text));
  symbols.insert(global);
  auto wrapper = func::FuncOp::create(b, name, b.getFunctionType(call.getBuffers().getTypes(), {}));
  wrapper.setPrivate();
  wrapper.setNoInline(true);
  // Else two objects that each hold one could not be linked together.
  wrapper->setAttr("llvm.linkage", LLVM::LinkageAttr::get(b.getContext(), LLVM::Linkage::Internal));
  symbols.insert(wrapper);

  b.setInsertionPointToStart(wrapper.addEntryBlock());
  Arguments arguments(b, wrapper.getArguments(), packedFp4);
  SmallVector<Value> operands = {LLVM::AddressOfOp::create(b, global)};
  for (const Value word : {arguments.describe(), arguments.index(count),
                           writesOnlyLast ? arguments.countBytes(wrapper.getArguments().back())
                                          : arguments.listBytes(call.getWrites())})
    operands.push_back(b.createOrFold<arith::IndexCastOp>(b.getI64Type(), word));
  LLVM::CallOp::create(b, *entryPoint, operands);
  func::ReturnOp::create(b);
  return wrapper;
}
