//===- Runs.cpp - Neighbouring elements, in memory and in a lane ----------===//

#include "Runs.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

Type heldTypeOf(Value tensor) { return getHeldType(getElementTypeOrSelf(tensor)); }

Spot spotOf(ArrayRef<Value> indices, Value active) {
  if (indices.size() == 1)
    return {{}, 0, indices[0], active};
  return {Values(indices.drop_back(2)), indices.end()[-2], indices.back(), active};
}

/// Of the run's element `step`.
Values indicesOf(RowKernel &e, const Access &access, const Run &run, int step) {
  return llvm::map_to_vector(access.map.getResults(), [&](AffineExpr index) -> Value {
    if (auto constant = dyn_cast<AffineConstantExpr>(index))
      return e(std::clamp<int64_t>(constant.getValue(), -1, gg::kMaxExtent));
    const auto loop = int(cast<AffineDimExpr>(index).getPosition());
    return e(run.at[loop]) + (loop == run.loop ? step : 0);
  });
}

/// FP4 comes in whole bytes, whose low nibble has the even index.
Value loadNibbles(RowKernel &e, Value tensor, Values indices, int length, Value active) {
  Value &along = indices[getContiguousDim(tensor)];
  const Int odd = e(along) % 2;
  if (length == 1)
    along = e(along) - odd;
  const auto type = VectorType::get(std::max(length / 2, 1), e.getI8Type());
  const Value bytes = e.loadVector(tensor, spotOf(indices, active), type);
  auto nibbles = [&](Value shift) -> Value {
    return e.make<arith::AndIOp>(e.make<arith::ShRUIOp>(bytes, shift), e.number(type, 0xf));
  };
  if (length == 1)
    return nibbles(e.splat(e.convert(odd * 4, e.getI8Type()), 1));
  const std::array<Value, 2> halves = {nibbles(e.number(type, 0)), nibbles(e.number(type, 4))};
  return e.gather(llvm::map_to_vector(
      llvm::seq(length), [&](int index) { return std::pair(halves[index % 2], index / 2); }));
}

/// Of a constant's elements, or of the one that a splat repeats.
SmallVector<uint64_t> bitsOf(ElementsAttr values) {
  SmallVector<uint64_t> bits;
  const int64_t count = values.isSplat() ? 1 : values.getNumElements();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(values)) {
    const size_t bytes = resource.getData().size() / values.getNumElements();
    for (const int64_t index : llvm::seq(count))
      std::memcpy(&bits.emplace_back(0), resource.getData().data() + index * bytes, bytes);
    return bits;
  }
  auto dense = cast<DenseElementsAttr>(values);
  for (const int64_t index : llvm::seq(count))
    bits.push_back((isa<FloatType>(dense.getElementType())
                        ? dense.getValues<APFloat>()[index].bitcastToAPInt()
                        : dense.getValues<APInt>()[index])
                       .getZExtValue());
  return bits;
}

/// The kernel holds each table once, at its start.
Value findTable(RowKernel &e, ArrayRef<int32_t> words) {
  Operation *parent = e.getInsertionBlock()->getParentOp();
  auto kernel = dyn_cast<gg::tile::KernelOp>(parent);
  Block *body = (kernel ? kernel : parent->getParentOfType<gg::tile::KernelOp>()).getBody();
  for (auto table : body->getOps<gg::tile::TableOp>())
    if (table.getValues() == words)
      return table;
  const OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(body);
  return e.make<gg::tile::TableOp>(MemRefType::get(int64_t(words.size()), e.getI32Type()), words);
}

} // namespace

Type gg::grouped_mm::getHeldType(Type scalar) {
  if (scalar.isIndex() || isNarrow(scalar))
    return IntegerType::get(scalar.getContext(), scalar.isIndex() ? 64 : 8);
  return scalar;
}

Value gg::grouped_mm::toVector(RowKernel &e, Value run, int length) {
  return isa<VectorType>(run.getType()) ? run : e.splat(run, length);
}

Value gg::grouped_mm::elementOf(RowKernel &e, Value run, int index) {
  return isa<VectorType>(run.getType()) ? e.createOrFold<vector::ExtractOp>(run, int64_t(index))
                                        : run;
}

Value gg::grouped_mm::fromElements(RowKernel &e, ArrayRef<Value> elements) {
  if (elements.size() == 1)
    return elements[0];
  return e.make<vector::FromElementsOp>(
      VectorType::get(int64_t(elements.size()), elements[0].getType()), elements);
}

Value gg::grouped_mm::loadAdjacent(RowKernel &e, Value tensor, Values indices, int length,
                                   int piece, Value active) {
  Value &along = indices[getContiguousDim(tensor)];
  const Int first = e(along);
  piece = std::min(piece, length);
  Values pieces;
  for (int step = 0; step < length; step += piece) {
    along = first + step;
    pieces.push_back(getElementBits(tensor) < 8
                         ? loadNibbles(e, tensor, indices, piece, active)
                         : e.loadVector(tensor, spotOf(indices, active),
                                        VectorType::get(piece, heldTypeOf(tensor))));
  }
  return length == 1 ? elementOf(e, pieces[0], 0) : e.join(pieces);
}

Value gg::grouped_mm::loadConstant(RowKernel &e, Value tensor, ArrayRef<Value> indices) {
  const ElementsAttr values = getConstant(tensor);
  const Type held = heldTypeOf(tensor);
  const IntegerType integer = e.getIntegerType(held.getIntOrFloatBitWidth());
  if (values.empty())
    return e.number(held, 0);
  const SmallVector<uint64_t> bits = bitsOf(values);
  if (bits.size() == 1) {
    const APInt only = APInt(64, bits[0]).trunc(integer.getWidth());
    return e.bitsAs(e.make<arith::ConstantOp>(e.getIntegerAttr(integer, only)), held);
  }

  // Each element takes whole words of the table.
  const auto span = int(llvm::divideCeil(integer.getWidth(), 32));
  SmallVector<int32_t> words;
  for (const uint64_t element : bits)
    for (int word = 0; word < span; ++word)
      words.push_back(int32_t(element >> 32 * word));
  Int flat = e(0);
  for (auto [index, size] : llvm::zip(indices, values.getShapedType().getShape()))
    flat = flat * size + index;
  const Value table = findTable(e, words);
  const Value loaded =
      fromElements(e, llvm::map_to_vector(llvm::seq(span), [&](int word) -> Value {
                     return e.make<memref::LoadOp>(table, Value(flat * span + word));
                   }));
  const Value whole = e.reinterpret(loaded, e.getIntegerType(32 * span));
  return e.bitsAs(e.convert(whole, integer), held);
}

Value gg::grouped_mm::readRun(RowKernel &e, const LoopNest &nest, const Access &access,
                              const Run &run) {
  const Value tensor = access.tensor;
  const bool constant = bool(getConstant(tensor));
  const Values first = indicesOf(e, access, run, 0);
  // Nothing at launch checks a constant index against a dynamic size.
  Bool active = e.truth(true);
  for (auto [dim, index] : llvm::enumerate(access.map.getResults()))
    if (!constant && isa<AffineConstantExpr>(index))
      active = active & (e(first[dim]) >= 0) & (e(first[dim]) < e.size(tensor, int(dim)));
  if (nest.getContiguousLoop(access) == run.loop)
    return loadAdjacent(e, tensor, first, run.length, getAlignedLength(tensor), active);

  const int length = access.map.isFunctionOfDim(run.loop) ? run.length : 1;
  return fromElements(e, llvm::map_to_vector(llvm::seq(length), [&](int step) {
                        const Values indices = indicesOf(e, access, run, step);
                        return constant ? loadConstant(e, tensor, indices)
                                        : loadAdjacent(e, tensor, indices, 1, 1, active);
                      }));
}

void gg::grouped_mm::writeRun(RowKernel &e, const LoopNest &nest, const Access &access,
                              const Run &run, Value values, Value active) {
  const int piece = nest.getContiguousLoop(access) == run.loop
                        ? std::min(run.length, getAlignedLength(access.tensor))
                        : 1;
  values = toVector(e, values, run.length);
  for (int step = 0; step < run.length; step += piece)
    e.storeVector(access.tensor, spotOf(indicesOf(e, access, run, step), active),
                  e.slice(values, step, piece));
}
