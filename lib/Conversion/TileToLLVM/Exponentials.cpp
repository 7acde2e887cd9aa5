//===- Exponentials.cpp - Powers, logarithms and hyperbolic functions -----===//

#include "Elementary.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace gg;
namespace numbers = llvm::numbers;

/// The square reaches the subnormal values.
Value Elementary::exp(Value x) {
  const Value root = quickExp(times(x, number(0.5)));
  return times(root, root);
}

/// It is finite a little further than `exp`.
Value Elementary::halfExp(Value x) {
  const Value root = quickExp(times(x, number(0.5)));
  return times(times(root, number(0.5)), root);
}

Value Elementary::exp2(Value x) {
  const Value tiny = compare(x, How::OLT, -126);
  return times(quickExp2(plus(x, choice(tiny, 64, 0))), choice(tiny, 0x1p-64, 1));
}

Value Elementary::expm1(Value x) {
  const Value series =
      polynomial(x, {1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1});
  return select(compare(abs(x), How::OLT, 0.5), times(x, series), minus(quickExp(x), number(1)));
}

/// An odd function, whose size is `far`. Within `reach` of 0, where that cancels, it is its series.
Value Elementary::odd(Value x, double reach, ArrayRef<double> series, Value far) {
  const Value near = times(x, polynomial(times(x, x), series));
  return select(compare(abs(x), How::OGE, reach), withSign(far, x), near);
}

Value Elementary::sinh(Value x) {
  const Value half = halfExp(abs(x));
  return odd(x, 1, {1.0 / 362880, 1.0 / 5040, 1.0 / 120, 1.0 / 6, 1},
             fma(quickReciprocal(half), number(-0.25), half));
}

Value Elementary::cosh(Value x) {
  const Value half = halfExp(abs(x));
  return fma(quickReciprocal(half), number(0.25), half);
}

Value Elementary::tanh(Value x) {
  const Value grown = quickExp2(times(abs(x), number(2 * numbers::log2e)));
  return odd(x, 0.25, {-17.0 / 315, 2.0 / 15, -1.0 / 3, 1},
             polynomial(quickReciprocal(plus(grown, number(1))), {-2, 1}));
}

Value Elementary::erf(Value x) {
  constexpr double kSlope = 2 * numbers::inv_sqrtpi;
  // A minimax fit of log2(erfc) from 0.25 to 4.2, for the relative error of erf. It goes on
  // falling.
  constexpr double kTail[] = {-0.00283390251, 0.0290398245, -0.147672884,
                              -0.919305753,   -1.62761062,  -3.3203685e-05};
  return odd(x, 0.25, {-kSlope / 42, kSlope / 10, -kSlope / 3, kSlope},
             minus(number(1), quickExp2(polynomial(abs(x), kTail))));
}

/// In the base in which 2 and e have these logarithms. The hardware's has a fixed absolute error,
/// so near 1 it has no right digit.
Value Elementary::logarithm(Value x, double ofTwo, double ofE) {
  // x = 2^exponent (1 + f), with 1 + f within a factor of sqrt(2) of 1.
  const Value tiny = isSubnormal(x), normal = bits(times(x, choice(tiny, 0x1p24, 1)));
  const Value least = word(llvm::bit_cast<int32_t>(1 / numbers::sqrt2f));
  const Value whole = e.make<arith::AndIOp>(e.make<arith::SubIOp>(normal, least), word(-0x1p23));
  const Value f = minus(fromBits(e.make<arith::SubIOp>(normal, whole)), number(1));
  const Value exponent =
      fma(e.make<arith::SIToFPOp>(type, whole), number(0x1p-23), choice(tiny, -24, 0));

  // ln(1 + f) = 2 atanh(s), and 2 s = f - s f, in which the error of s counts for little.
  const Value s = times(f, quickReciprocal(plus(f, number(2)))), square = times(s, s);
  const Value series = polynomial(square, {2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3});
  Value sum = times(fma(s, fma(square, series, negated(f)), f), number(ofE));
  // What f32 drops of the constant decides whether a power of ten has a whole logarithm.
  if (const double dropped = ofTwo - float(ofTwo); dropped != 0)
    sum = fma(exponent, number(dropped), sum);
  sum = fma(exponent, number(ofTwo), sum);
  sum = select(compare(x, How::OLT, INFINITY), sum, x);
  return select(compare(x, How::OLE, 0), choice(compare(x, How::OEQ, 0), -INFINITY, NAN), sum);
}

Value Elementary::log(Value x) { return logarithm(x, numbers::ln2, 1); }
Value Elementary::log2(Value x) { return logarithm(x, 1, numbers::log2e); }
Value Elementary::log10(Value x) {
  return logarithm(x, numbers::ln2 / numbers::ln10, numbers::log10e);
}

/// What the sum loses of `x` comes back to the first order.
Value Elementary::log1p(Value x) {
  const Value sum = plus(x, number(1)), lost = minus(x, minus(sum, number(1))), rough = log(sum);
  const Value fine = fma(lost, quickReciprocal(sum), rough);
  return withSign(select(compare(abs(rough), How::OLT, INFINITY), fine, rough), x);
}

/// `log1p(near)`, which past 2^12 is `ln(2 x)`. Further on, `near` would overflow.
Value Elementary::farInverse(Value x, Value near) {
  const Value far = compare(x, How::OGT, 0x1p12);
  return plus(log1p(select(far, minus(x, number(1)), near)), choice(far, numbers::ln2, 0));
}

Value Elementary::asinh(Value x) {
  const Value size = abs(x), square = times(x, x), root = quickSqrt(plus(square, number(1)));
  return withSign(farInverse(size, fma(square, quickReciprocal(plus(root, number(1))), size)), x);
}

Value Elementary::acosh(Value x) {
  const Value excess = minus(x, number(1)), root = quickSqrt(times(excess, plus(x, number(1))));
  return select(compare(x, How::OLT, 1), number(NAN), farInverse(x, plus(excess, root)));
}

Value Elementary::atanh(Value x) {
  const Value size = abs(x), ratio = over(size, minus(number(1), size));
  return times(log1p(plus(ratio, ratio)), withSign(number(0.5), x));
}

/// C's `pow`. Upstream's has no negative bases.
Value Elementary::power(Value x, Value exponent) {
  constexpr int kLargestProduct = 64;
  const bool integral = exponent.getType() != type;
  const Value y = integral ? e.createOrFold<arith::SIToFPOp>(type, exponent) : exponent;
  if (APFloat known(0.F); matchPattern(y, m_ConstantFloat(&known)) && known.isInteger() &&
                          std::abs(known.convertToFloat()) <= kLargestProduct)
    return product(x, int(known.convertToFloat()));
  auto hasFraction = [&](Value value) -> Value {
    return e.make<arith::CmpFOp>(How::UNE, value, e.make<math::FloorOp>(value));
  };
  const Value size = abs(x);
  Value result = exp2(times(y, log2(size)));
  result = select(compare(size, How::OEQ, 1), number(1), result);
  result = select(compare(y, How::OEQ, 0), number(1), result);
  // A large integer loses its last bit in f32.
  const Value isOdd = integral ? hasBit(exponent, 0) : hasFraction(times(y, number(0.5)));
  const Value whole = select(isOdd, withSign(result, x), result);
  const Value negative = compare(x, How::OLT, 0), finite = compare(x, How::OGT, -INFINITY);
  const Value root = select(e.make<arith::AndIOp>(negative, finite), number(NAN), result);
  return select(hasFraction(y), root, whole);
}

Value Elementary::product(Value x, int count) {
  if (count < 0)
    return product(over(number(1), x), -count);
  if (count < 2)
    return count ? x : number(1);
  const Value half = product(x, count / 2), square = times(half, half);
  return count % 2 ? times(square, x) : square;
}
