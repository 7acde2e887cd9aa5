//===- Encode.cpp - Rounding blocks to FP8 and FP4 ------------------------===//

#include "gg/Dialect/Tile/Encode.h"

#include "gg/Dialect/Tile/Access.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace gg::tile;

static constexpr int kF32MantissaBits = 23, kF32Bias = 127, kInfinityBits = 0x7f800000;

/// `Op` on a vector of integers and a constant.
template <typename Op>
static Value with(Emitter &e, Value words, uint32_t constant) {
  return e.make<Op>(words, e.number(words.getType(), int32_t(constant)));
}

Encoder::Encoder(Emitter &e, Type type)
    : e(e), semantics(type.isInteger() ? nullptr : &cast<FloatType>(type).getFloatSemantics()) {}

float Encoder::largest() const {
  return semantics ? APFloat::getLargest(*semantics).convertToFloat() : kUsualZero - 1;
}

/// Adding 2^23 makes the hardware round, and leaves the integer in the sum's low bits.
Value Encoder::encodeIntegers(Value magnitudes, Value signs) {
  const auto length = int(cast<VectorType>(magnitudes.getType()).getNumElements());
  const Value negative =
      e.make<arith::CmpIOp>(arith::CmpIPredicate::slt, signs, e.number(signs.getType(), 0));
  const Value values =
      e.make<arith::SelectOp>(negative, e.make<arith::NegFOp>(magnitudes), magnitudes);
  const Value sums = e.make<arith::AddFOp>(values, e.number(values.getType(), 0x1p23 + kUsualZero));
  const auto codes = e.make<vector::DeinterleaveOp>(e.bitsAs(sums, e.getI32Type()));
  const Value pairs =
      e.make<arith::OrIOp>(codes->getResult(0), with<arith::ShLIOp>(e, codes->getResult(1), 4));
  return e.reinterpret(e.make<arith::TruncIOp>(VectorType::get(length / 2, e.getI8Type()), pairs),
                       VectorType::get(length / 8, e.getI32Type()));
}

/// Adding a number whose last place is the narrow type's step makes the hardware round, and leaves
/// the count of steps in the sum's low bits. That count plus the exponent, shifted, is the code.
std::pair<Value, Value> Encoder::round(Value magnitudes) {
  const int mantissa = int(APFloat::semanticsPrecision(*semantics)) - 1;
  const int dropped = kF32MantissaBits - mantissa;
  const int leastExponent = APFloat::semanticsMinExponent(*semantics) + kF32Bias;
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
  if (saturate) {
    const Value bits = e.bitsAs(magnitudes, e.getI32Type());
    magnitudes = e.bitsAs(with<arith::MinUIOp>(e, bits, llvm::bit_cast<uint32_t>(largest())),
                          e.getF32Type());
  }
  if (!semantics)
    return encodeIntegers(magnitudes, signs);
  const int width = int(APFloat::semanticsSizeInBits(*semantics)), inByte = 8 / width;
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
    if (!APFloat::getZero(*semantics, /*Negative=*/true).isNegative())
      negative = e.make<arith::AndIOp>(negative, with<arith::AddIOp>(e, words, 0x7f7f7f7f));
    words = e.make<arith::OrIOp>(words, with<arith::ShRUIOp>(e, negative, 8 - width));
    words = with<arith::ShLIOp>(e, words, place * width);
    result = result ? e.make<arith::OrIOp>(result, words) : words;
  }
  return result;
}

static Value withoutSigns(Emitter &e, Value run) {
  const unsigned bits = getElementTypeOrSelf(run).getIntOrFloatBitWidth();
  return e.make<arith::AndIOp>(run, e.number(run.getType(), double(llvm::maxIntN(bits))));
}

Int gg::tile::largestOf(Emitter &e, Type element, ArrayRef<Value> runs, bool finiteOnly) {
  const auto type = cast<VectorType>(runs.front().getType());
  Value largest;
  for (const Value run : runs) {
    Value bits = withoutSigns(e, run);
    if (finiteOnly) {
      const APInt pattern =
          APFloat::getInf(cast<FloatType>(element).getFloatSemantics()).bitcastToAPInt();
      const Value infinity = e.number(type, double(pattern.getZExtValue()));
      const Value finite = e.make<arith::CmpIOp>(arith::CmpIPredicate::ult, bits, infinity);
      bits = e.make<arith::SelectOp>(finite, bits, e.number(type, 0));
    }
    largest = largest ? e.make<arith::MaxUIOp>(largest, bits) : bits;
  }
  for (int half = int(type.getNumElements()) / 2; half > 0; half /= 2)
    largest = e.make<arith::MaxUIOp>(e.slice(largest, 0, half), e.slice(largest, half, half));
  // A GPU may give a NaN any sign when it widens one.
  const Value widened = e.make<vector::ExtractOp>(widenBits(e, largest, element), 0);
  const Value bits = e.make<arith::AndIOp>(e.bitsAs(widened, e.getI32Type()), e.integer(INT32_MAX));
  return e(e.convert(bits, e.getIndexType()));
}

Value gg::tile::quotient(Emitter &e, Value largest, float divisor, float least) {
  const Value exact = e.createOrFold<arith::DivFOp>(largest, e.number(e.getF32Type(), divisor));
  return e.toNumber(e.toWord(exact).max(llvm::bit_cast<int32_t>(least)));
}

Value gg::tile::reciprocal(Emitter &e, Value value) {
  return e.make<arith::DivFOp>(e.number(value.getType(), 1), value);
}

int64_t gg::tile::getLeastScaleBits(Type scale) {
  return scale.isF32() ? llvm::bit_cast<int32_t>(kLeastScale) : 1;
}

int64_t gg::tile::getNaNScaleBits(Type scale) {
  const APFloat nan = APFloat::getQNaN(cast<FloatType>(scale).getFloatSemantics());
  return int64_t(nan.bitcastToAPInt().getZExtValue());
}

BlockEncoder::Scale BlockEncoder::chooseScale(Int largest, Value sound) {
  const Bool finite = (largest < kInfinityBits) & sound;
  Value size = e.toNumber(largest);
  if (inverseFactor)
    size = e.make<arith::MulFOp>(size, inverseFactor);
  const auto [stored, inverse] = isa<Float8E8M0FNUType>(scaleType) ? powerOfTwo(size)
                                 : scaleType.isF32()               ? exactly(size)
                                 : scaleType.isBF16()              ? upperHalf(size)
                                                                   : nearest(size);
  return {e.select(finite, stored, getNaNScaleBits(scaleType)), inverse, finite};
}

std::pair<Int, Value> BlockEncoder::exactly(Value largest) {
  const Value scale = quotient(e, largest, encoder.largest(), kLeastScale);
  return {e.toWord(scale), reciprocal(e, scale)};
}

/// Rounded up, so that nothing is clipped: a mantissa above the largest code's carries.
std::pair<Int, Value> BlockEncoder::powerOfTwo(Value largest) {
  constexpr int kUnit = 1 << kF32MantissaBits;
  const auto limit = llvm::bit_cast<int32_t>(encoder.largest());
  const Int exponent =
      ((e.toWord(largest) + (kUnit - 1 - limit % kUnit)) / kUnit - (limit / kUnit - kF32Bias))
          .max(1);
  return {exponent, e.toNumber((e(2 * kF32Bias) - exponent) * kUnit)};
}

/// Rounded up likewise.
std::pair<Int, Value> BlockEncoder::upperHalf(Value largest) {
  constexpr int kUnit = 1 << 16;
  const Int bits = e.toWord(quotient(e, largest, encoder.largest(), kLeastScale)).ceilDiv(kUnit);
  return {bits, reciprocal(e, e.toNumber(bits * kUnit))};
}

std::pair<Int, Value> BlockEncoder::nearest(Value largest) {
  Encoder narrow(e, scaleType);
  const Int wanted = e.toWord(quotient(e, largest, encoder.largest(), narrow.smallest()))
                         .min(llvm::bit_cast<int32_t>(narrow.largest()));
  const auto [scale, code] = narrow.round(e.splat(e.toNumber(wanted), 1));
  return {e(e.convert(e.make<vector::ExtractOp>(code, 0), e.getIndexType())),
          reciprocal(e, e.make<vector::ExtractOp>(scale, 0))};
}

Value BlockEncoder::encode(Value run, const Scale &scale) {
  const auto length = int(cast<VectorType>(run.getType()).getNumElements());
  Value values = widenBits(e, withoutSigns(e, run), valueType);
  for (const Value factor : {inverseFactor, scale.inverse})
    if (factor)
      values = e.make<arith::MulFOp>(values, e.splat(factor, length));
  // Only a scale that was rounded down, or a factor that is too small, lets a value pass the limit.
  Value words = encoder.encode(values, run, isa<Float8E4M3FNType>(scaleType) || inverseFactor);
  words = e.make<arith::SelectOp>(
      scale.finite, words,
      e.number(words.getType(), scaleType.isBF16() ? int32_t(kUsualZero * 0x11111111U) : 0));
  const int64_t bytes = 4 * cast<VectorType>(words.getType()).getNumElements();
  return e.reinterpret(words, VectorType::get(bytes, e.getI8Type()));
}
