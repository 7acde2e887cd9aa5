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

Value Encoder::encode(Value values, bool saturate) {
  const int length = int(cast<VectorType>(values.getType()).getNumElements());
  const int width = int(APFloat::semanticsSizeInBits(semantics)), inByte = 8 / width;
  const Value bits = e.bitsAs(values, e.getI32Type());
  Value magnitudes = with<arith::AndIOp>(e, bits, 0x7fffffff);
  if (saturate)
    magnitudes = with<arith::MinUIOp>(e, magnitudes, llvm::bit_cast<uint32_t>(largest()));
  const Value codes = round(e.bitsAs(magnitudes, e.getF32Type())).second;
  const Value topBytes = with<arith::ShRUIOp>(e, bits, 24);

  // Signs are set four at a time, once the bytes are packed.
  Value result;
  for (int place = 0; place < inByte; ++place) {
    auto pack = [&](Value words) {
      SmallVector<std::pair<Value, int>> picked;
      for (int index = place; index < length; index += inByte)
        picked.emplace_back(words, index);
      const int count = length / inByte;
      const Value bytes =
          e.make<arith::TruncIOp>(VectorType::get(count, e.getI8Type()), e.gather(picked));
      return e.reinterpret(bytes, VectorType::get(count / 4, e.getI32Type()));
    };
    Value words = pack(codes), signs = with<arith::AndIOp>(e, pack(topBytes), 0x80808080);
    // Where negative zero's code means NaN, only a code above zero takes a sign.
    if (!APFloat::getZero(semantics, /*Negative=*/true).isNegative())
      signs = e.make<arith::AndIOp>(signs, with<arith::AddIOp>(e, words, 0x7f7f7f7f));
    words = e.make<arith::OrIOp>(words, with<arith::ShRUIOp>(e, signs, 8 - width));
    words = with<arith::ShLIOp>(e, words, place * width);
    result = result ? e.make<arith::OrIOp>(result, words) : words;
  }
  return result;
}
