//===- Encode.cpp - Rounding f32 to FP8 and FP4 ---------------------------===//

#include "Encode.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace gg::grouped_mm;

/// `Op` on a vector of integers and a constant.
template <typename Op>
static Value with(RowKernel &e, Value words, uint32_t constant) {
  return e.make<Op>(words, e.number(words.getType(), int32_t(constant)));
}

Encoder::Encoder(RowKernel &e, Type type)
    : e(e), semantics(cast<FloatType>(type).getFloatSemantics()) {}

/// Adding a number whose last place is the narrow type's step makes the hardware round, and leaves
/// the count of steps in the sum's low bits. That count plus the exponent, shifted, is the code.
std::pair<Value, Value> Encoder::round(Value magnitudes) {
  const int mantissa = int(APFloat::semanticsPrecision(semantics)) - 1;
  const int dropped = kF32MantissaBits - mantissa;
  const int leastExponent = APFloat::semanticsMinExponent(semantics) + kF32Bias;
  const Value exponent = with<arith::AndIOp>(e, e.bitsAs(magnitudes, e.getI32Type()), 0x7f800000);
  const Value power = with<arith::MaxUIOp>(e, exponent, leastExponent << kF32MantissaBits);
  // These steps cancel the exponent's bias within a byte. They are even, so ties fall the same way.
  const int steps = -(leastExponent << mantissa) & 0xff;
  const Value ratio =
      e.number(magnitudes.getType(), std::ldexp(1, dropped) + std::ldexp(steps, -mantissa));
  const Value base = e.bitsAs(power, e.getF32Type());
  const Value sum = e.make<vector::FMAOp>(base, ratio, magnitudes);
  const Value rounded = e.make<arith::SubFOp>(sum, e.make<arith::MulFOp>(base, ratio));
  const Value shifted = with<arith::ShRUIOp>(e, power, dropped);
  return {rounded, e.make<arith::AddIOp>(e.bitsAs(sum, e.getI32Type()), shifted)};
}

Value Encoder::encode(Value magnitudes, Value signs, bool saturate) {
  const auto length = int(cast<VectorType>(magnitudes.getType()).getNumElements());
  const int width = int(APFloat::semanticsSizeInBits(semantics)), inByte = 8 / width;
  if (saturate) {
    const Value bits = e.bitsAs(magnitudes, e.getI32Type());
    magnitudes = e.bitsAs(with<arith::MinUIOp>(e, bits, llvm::bit_cast<uint32_t>(largest())),
                          e.getF32Type());
  }
  const Value codes =
      e.make<arith::TruncIOp>(VectorType::get(length, e.getI8Type()), round(magnitudes).second);
  const int signBytes = int(getElementTypeOrSelf(signs).getIntOrFloatBitWidth() / 8);
  signs = e.reinterpret(signs, VectorType::get(int64_t(length) * signBytes, e.getI8Type()));

  // Signs are set four at a time, once the bytes are packed.
  Value result;
  for (int place = 0; place < inByte; ++place) {
    auto packLast = [&](Value bytes, int ofEach) {
      SmallVector<std::pair<Value, int>> picked;
      for (int index = place; index < length; index += inByte)
        picked.emplace_back(bytes, (index + 1) * ofEach - 1);
      return e.reinterpret(e.gather(picked), VectorType::get(length / inByte / 4, e.getI32Type()));
    };
    Value words = packLast(codes, 1);
    Value negative = with<arith::AndIOp>(e, packLast(signs, signBytes), 0x80808080);
    // Where negative zero's code means NaN, only a code above zero takes a sign.
    if (!APFloat::getZero(semantics, /*Negative=*/true).isNegative())
      negative = e.make<arith::AndIOp>(negative, with<arith::AddIOp>(e, words, 0x7f7f7f7f));
    words = e.make<arith::OrIOp>(words, with<arith::ShRUIOp>(e, negative, 8 - width));
    words = with<arith::ShLIOp>(e, words, place * width);
    result = result ? e.make<arith::OrIOp>(result, words) : words;
  }
  return result;
}
