//===- Values.cpp - Bits, pointers and variables in the LLVM dialect ------===//

#include "KernelLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

static int bitsOf(Type type) {
  const auto vector = cast<VectorType>(type);
  return int(vector.getNumElements() * vector.getElementTypeBitWidth());
}

unsigned KernelLowering::alignmentOf(Type vector) { return bitsOf(vector) / 8; }

Type KernelLowering::carrierOf(Type vector) {
  const int bits = bitsOf(vector);
  return bits <= 32 ? Type(e.getIntegerType(bits)) : VectorType::get(bits / 32, e.getI32Type());
}

Value KernelLowering::bitcast(Value value, Type type) {
  return e.createOrFold<LLVM::BitcastOp>(type, value);
}

Values KernelLowering::toWords(Value vector) {
  const int count = bitsOf(vector.getType()) / 32;
  const Value all = bitcast(vector, VectorType::get(count, e.getI32Type()));
  return llvm::map_to_vector(llvm::seq(count), [&](int index) -> Value {
    return e.make<LLVM::ExtractElementOp>(all, e.integer(index));
  });
}

Value KernelLowering::toLowBytes(Value vector) {
  const Value bits = bitcast(vector, carrierOf(vector.getType()));
  return bits.getType().isInteger(32) ? bits : e.make<arith::ExtUIOp>(e.getI32Type(), bits);
}

Value KernelLowering::fromWords(ValueRange words, Type vector) {
  Value all =
      e.make<LLVM::PoisonOp>(VectorType::get(int64_t(words.size()), words.front().getType()));
  for (auto [index, word] : llvm::enumerate(words))
    all = e.make<LLVM::InsertElementOp>(all, word, e.integer(int64_t(index)));
  return bitcast(all, vector);
}

Values KernelLowering::unpack(Value structure) {
  const auto count = int64_t(cast<LLVM::LLVMStructType>(structure.getType()).getBody().size());
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) -> Value {
    return e.make<LLVM::ExtractValueOp>(structure, index);
  });
}

Value KernelLowering::offsetBy(Value pointer, Value bytes) {
  return e.make<LLVM::GEPOp>(pointer.getType(), e.getI8Type(), pointer, ValueRange(bytes));
}

Value KernelLowering::sharedPointer(Term address) {
  return offsetBy(shared, e.convert(e(address), e.getIntegerType(onGpu() ? 32 : 64)));
}

Value KernelLowering::toBytes(Value buffer, Value elements) {
  const unsigned bits = cast<MemRefType>(buffer.getType()).getElementTypeBitWidth();
  if (bits < 8)
    return e.createOrFold<arith::ShRUIOp>(elements, e.number(elements.getType(), 1));
  return e.createOrFold<arith::MulIOp>(elements, e.number(elements.getType(), bits >> 3));
}

Value KernelLowering::bytesAlong(Value buffer, ValueRange indices, Type type) {
  auto memory = cast<MemRefType>(buffer.getType());
  const SmallVector<int64_t> strides = memory.getStridesAndOffset().first;
  const unsigned bits = type.getIntOrFloatBitWidth();
  Value elements = e.integer(0, bits);
  indices = indices.take_back(strides.size()); // A vector has no rows.
  int dim = int(strides.size() - indices.size());
  for (const Value index : indices) {
    Value step = e.createOrFold<arith::IndexCastUIOp>(type, index);
    if (strides[dim] != 1) {
      const Value stride =
          arguments.read(e, e.getI64Type(), ArgumentPlan::Kind::Stride, buffer, dim);
      step = e.createOrFold<arith::MulIOp>(step, e.convert(stride, type));
    }
    elements = e.createOrFold<arith::AddIOp>(elements, step);
    ++dim;
  }
  return toBytes(buffer, elements);
}

/// LLVM hoists whatever does not depend on the tile out of every loop, where it holds registers.
/// So a lane's place is kept apart from an access's constant step, and unless the access is
/// repeated, the step from row to row is added to the tile's own start.
Value KernelLowering::lanePointer(Value buffer, Values indices, Values own, bool repeated) {
  const Value zero = e(0);
  Values rows = {zero, zero}, columns = rows;
  const int inner = getContiguousDim(buffer.getType());
  for (const int dim : {0, 1}) {
    auto sum = own[dim].getDefiningOp<arith::AddIOp>();
    if (!sum || !getConstantIntValue(sum.getRhs()) || int(indices.size()) < 2 - dim)
      continue;
    own[dim] = sum.getLhs();
    Value &step = dim == inner ? columns[dim] : repeated ? rows[dim] : indices.end()[dim - 2];
    step = e(step) + sum.getRhs();
  }
  // The rows of a gather share all else, so each costs one multiply-add.
  if (repeated && hasRings && getConstantIntValue(indices.end()[-1 - inner]) == 0)
    rows[1 - inner] = e(std::exchange(own[1 - inner], zero)) + rows[1 - inner];
  Value pointer = globalPointer(buffer, indices);
  for (const Values &term : {own, rows, columns})
    pointer = offsetBy(pointer, bytesAlong(buffer, term, e.getI64Type()));
  return pointer;
}

Value KernelLowering::globalPointer(Value buffer, ValueRange indices) {
  Value start = tables.lookup(buffer);
  if (!start) {
    start = arguments.read(e, pointerTo(globalSpace()), ArgumentPlan::Kind::Address, buffer);
    if (hasSeparateGroups(buffer)) {
      const Value group = e.convert(e(indices.front()) * int(sizeof(void *)), e.getI64Type());
      auto own = e.make<LLVM::LoadOp>(start.getType(), offsetBy(start, group), sizeof(void *));
      own.setInvariant(true);
      start = own;
      indices = indices.drop_front();
    }
  }
  return offsetBy(start, bytesAlong(buffer, indices, e.getI64Type()));
}

OpBuilder::InsertionGuard KernelLowering::atEntry() {
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(&function.front());
  return guard;
}

Value KernelLowering::declareGlobal(StringRef suffix, Type type, unsigned space,
                                    LLVM::Linkage linkage, unsigned alignment, Attribute constant) {
  SymbolTable symbols(function->getParentOp());
  OpBuilder outside(function);
  auto global =
      LLVM::GlobalOp::create(outside, e.getLoc(), type, bool(constant), linkage,
                             (function.getName() + "_" + suffix).str(), constant, alignment, space);
  symbols.insert(global);
  return e.make<LLVM::AddressOfOp>(global);
}

Value gg::hideFromLlvm(Emitter &e, Value value, StringRef registers) {
  return e
      .make<LLVM::InlineAsmOp>(value.getType(), ValueRange(value), "",
                               ("=" + registers + ",0").str(),
                               /*has_side_effects=*/true, /*is_align_stack=*/false,
                               LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr())
      .getRes();
}
