//===- Wrapper.cpp - A function that calls libgg's entry point ------------===//

#include "Wrapper.h"

#include "Outline.h"
#include "gg-c/gg.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using gg::grouped_mm::Fusion;

namespace {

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

/// Whether ggCall will do. Any other call needs ggCallMany.
bool writesOnlyLast(ArrayRef<bool> written) {
  return !llvm::is_contained(written.drop_back(), true);
}

FailureOr<func::FuncOp> declareEntryPoint(SymbolTable &symbols, StringRef name) {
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

/// The entry point's last argument: the bytes of each buffer that is `written`.
Value measureResults(ImplicitLocOpBuilder &b, ValueRange buffers, ArrayRef<bool> written) {
  auto bytes = [&](size_t number) {
    return written[number] ? byteSize(b, buffers[number]) : arith::ConstantIndexOp::create(b, 0);
  };
  if (writesOnlyLast(written))
    return bytes(buffers.size() - 1);
  const Value list =
      memref::AllocaOp::create(b, MemRefType::get({int64_t(buffers.size())}, b.getIndexType()));
  for (size_t number = 0; number < buffers.size(); ++number) {
    const Value place = arith::ConstantIndexOp::create(b, int64_t(number));
    memref::StoreOp::create(b, bytes(number), list, place);
  }
  return memref::ExtractAlignedPointerAsIndexOp::create(b, list);
}

} // namespace

FailureOr<func::FuncOp> gg::createWrapper(const Fusion &fusion, TypeRange buffers,
                                          ArrayRef<bool> written, SymbolTable &symbols) {
  const FailureOr<func::FuncOp> entryPoint =
      declareEntryPoint(symbols, writesOnlyLast(written) ? "ggCall" : "ggCallMany");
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
                            measureResults(b, wrapper.getArguments(), written)};
  func::CallOp::create(b, *entryPoint, operands);
  func::ReturnOp::create(b);
  return wrapper;
}
