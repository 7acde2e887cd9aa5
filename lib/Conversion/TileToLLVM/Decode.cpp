//===- Decode.cpp - From FP8 and FP4 to f32 -------------------------------===//
//
// The bits of a narrow float, moved to the end of an f16's exponent, are that f16 times a power of
// two, subnormals included. No step meets an f32 subnormal, which a host may flush.
//
//===----------------------------------------------------------------------===//

#include "KernelLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace gg::tile;
using arith::CmpIPredicate;

namespace {

/// Integer arithmetic on each element of a vector.
struct Bits {
  Emitter &e;
  Value value;

  Value constant(int number) const { return e.number(value.getType(), number); }
  Bits operator&(int mask) const { return {e, e.make<arith::AndIOp>(value, constant(mask))}; }
  Bits operator<<(int count) const { return {e, e.make<arith::ShLIOp>(value, constant(count))}; }
  Bits operator>>(int count) const { return {e, e.make<arith::ShRUIOp>(value, constant(count))}; }
  Bits operator|(const Bits &other) const { return {e, e.make<arith::OrIOp>(value, other.value)}; }
  Value is(int number) const {
    return e.make<arith::CmpIOp>(CmpIPredicate::eq, value, constant(number));
  }
  Value as(Type element) const {
    return e.make<arith::BitcastOp>(cast<VectorType>(value.getType()).clone(element), value);
  }
};

Bits widen(Emitter &e, Value bytes, unsigned bits) {
  return {e, e.make<arith::ExtUIOp>(cast<VectorType>(bytes.getType()).clone(e.getIntegerType(bits)),
                                    bytes)};
}

Value fromHalf(const Bits &half, double factor) {
  Emitter &e = half.e;
  const Value small = e.round(half.as(e.getF16Type()), e.getF32Type());
  return e.make<arith::MulFOp>(small, e.number(small.getType(), factor));
}

Value orNaN(Emitter &e, Value condition, Value value) {
  const Value nan = e.number(value.getType(), std::numeric_limits<double>::quiet_NaN());
  return e.make<arith::SelectOp>(condition, nan, value);
}

/// Each in the low four bits of 16.
Bits spreadNibbles(Emitter &e, Value bytes) {
  const Bits even = widen(e, bytes, 16), odd = even >> 4;
  SmallVector<std::pair<Value, int>> order;
  for (int index = 0; index < cast<VectorType>(bytes.getType()).getNumElements(); ++index)
    order.append({{even.value, index}, {odd.value, index}});
  return {e, e.gather(order)};
}

Value decodeInt4(Emitter &e, DecodeOp op) {
  const Bits codes = spreadNibbles(e, op.getBytes()) & 15;
  return e.make<arith::SIToFPOp>(
      op.getType(), e.make<arith::SubIOp>(codes.value, codes.constant(gg::kUsualZero)));
}

Value decodeFp4(Emitter &e, Value bytes) {
  const Bits codes = spreadNibbles(e, bytes);
  return fromHalf((codes & 7) << 9 | (codes & 8) << 12, 1 << 14);
}

/// The least code, 2^-127, is the one subnormal.
Value decodePowerOfTwo(Emitter &e, Value bytes) {
  const Bits codes = widen(e, bytes, 32);
  const Bits bits = {e, e.make<arith::MaxUIOp>((codes << 23).value, codes.constant(1 << 22))};
  return orNaN(e, codes.is(0xff), bits.as(e.getF32Type()));
}

} // namespace

Value gg::expandDecode(Emitter &e, DecodeOp op) {
  const Type element = op.getElement();
  if (element.isInteger())
    return decodeInt4(e, op);
  if (isa<Float4E2M1FNType>(element))
    return decodeFp4(e, op.getBytes());
  if (isa<Float8E8M0FNUType>(element))
    return decodePowerOfTwo(e, op.getBytes());
  const Bits codes = widen(e, op.getBytes(), 16), size = codes & 0x7f;
  const Bits half = size << 7 | (codes & 0x80) << 8;
  if (isa<Float8E4M3FNUZType>(element))
    return orNaN(e, codes.is(0x80), fromHalf(half, 1 << 7));
  return orNaN(e, size.is(0x7f), fromHalf(half, 1 << 8));
}
