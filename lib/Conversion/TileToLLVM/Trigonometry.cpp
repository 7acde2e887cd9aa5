//===- Trigonometry.cpp - Sines, cosines and angles -----------------------===//

#include "Elementary.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace gg;
using namespace gg::tile;
namespace numbers = llvm::numbers;

namespace {

/// Adding it rounds a small f32 to an integer, which the sum's low bits then hold.
constexpr double kRounder = 0x1.8p23;
/// Up to here, these three parts of pi / 2 leave the rest of an angle with all its digits.
constexpr double kNear = 0x1p15;
constexpr double kQuarterTurn[] = {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50};
/// 2 / pi, in digits of 28 bits. Each times an f32 is exact in f64.
constexpr int64_t kDigits[] = {0xa2f9836, 0xe4e4415, 0x29fc275, 0x7d1f534,
                               0xddc0db6, 0x295993c, 0x439041f};

} // namespace

/// Payne and Hanek's reduction: whole turns drop out of each digit's product before it is added.
Values Elementary::turnFar(Value x) {
  auto wide = [&](double value) { return e.number(doubles, value); };
  const Values start = {e.make<arith::ExtFOp>(doubles, x), wide(0), wide(0)};
  const Values end = e.loop(0, int(std::size(kDigits)), 1, start, [&](Int at, ValueRange now) {
    Value digit = wide(0);
    for (const auto [place, value] : llvm::enumerate(kDigits))
      digit = select(at.is(int(place)), wide(double(value)), digit);
    const Value scaled = times(now[0], wide(0x1p-28)), term = times(scaled, digit);
    const Value turns = e.make<math::RoundEvenOp>(times(term, wide(0.25)));
    const Value sum = plus(now[2], minus(term, times(turns, wide(4))));
    const Value quarters = e.make<math::RoundEvenOp>(sum);
    return Values{scaled, plus(now[1], quarters), minus(sum, quarters)};
  });
  return {plus(e.make<arith::TruncFOp>(type, end[1]), number(kRounder)),
          e.make<arith::TruncFOp>(type, times(end[2], wide(numbers::pi / 2)))};
}

Elementary::Turned Elementary::turn(Value x) {
  const Value rounded = fma(x, number(2 / numbers::pi), number(kRounder));
  const Value quarters = minus(rounded, number(kRounder));
  Value rest = x;
  for (const double part : kQuarterTurn)
    rest = fma(quarters, number(-part), rest);
  rest = select(compare(x, How::OEQ, 0), x, rest);

  // Lanes past a tile's edge may hold poison, on which nothing must branch.
  const Value isFar = e.make<LLVM::FreezeOp>(compare(abs(x), How::OGT, kNear));
  const Value anyIsFar =
      isa<VectorType>(type) ? e.make<vector::ReductionOp>(vector::CombiningKind::OR, isFar) : isFar;
  const Values reduced = e.choose(
      anyIsFar,
      [&] {
        const Values far = turnFar(x);
        return Values{select(isFar, far[0], rounded), select(isFar, far[1], rest)};
      },
      [&] { return Values{rounded, rest}; });

  const Value square = times(reduced[1], reduced[1]);
  const Value sine = polynomial(square, {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1});
  return {bits(reduced[0]), times(reduced[1], sine),
          polynomial(square, {1.0 / 40320, -1.0 / 720, 1.0 / 24, -0.5, 1})};
}

Value Elementary::sineOf(const Turned &angle, Value quarters) {
  const Value size = select(hasBit(quarters, 0), angle.cosine, angle.sine);
  return select(hasBit(quarters, 1), negated(size), size);
}

Value Elementary::sin(Value x) {
  const Turned angle = turn(x);
  return sineOf(angle, angle.quarters);
}

Value Elementary::cos(Value x) {
  const Turned angle = turn(x);
  return sineOf(angle, e.make<arith::AddIOp>(angle.quarters, word(1)));
}

Value Elementary::tan(Value x) {
  const auto [quarters, sine, cosine] = turn(x);
  const Value steep = hasBit(quarters, 0);
  return times(select(steep, negated(cosine), sine), quickReciprocal(select(steep, sine, cosine)));
}

/// The series starts from the nearest eighth of a turn.
Value Elementary::atan(Value x) {
  const Value size = abs(x), one = number(1);
  const Value steep = compare(size, How::OGT, numbers::sqrt2 + 1);
  const Value flat = compare(size, How::OLT, numbers::sqrt2 - 1);
  const Value rise = select(steep, number(-1), minus(size, one));
  const Value rest =
      select(flat, size, times(rise, quickReciprocal(select(steep, size, plus(size, one)))));
  const Value start = select(flat, number(0), choice(steep, numbers::pi / 2, numbers::pi / 4));
  const Value series = polynomial(
      times(rest, rest), {-1.0 / 15, 1.0 / 13, -1.0 / 11, 1.0 / 9, -1.0 / 7, 1.0 / 5, -1.0 / 3, 1});
  return withSign(fma(rest, series, start), x);
}

/// Upstream's is wrong where both are zero or infinite.
Value Elementary::atan2(Value y, Value x) {
  const Value run = abs(x), rise = abs(y), slope = over(rise, run);
  const Value diagonal = choice(compare(y, How::OEQ, 0), 0, 1);
  const Value equal = e.make<arith::CmpFOp>(How::OEQ, rise, run);
  const Value acute = atan(select(equal, diagonal, slope));
  const Value left = compare(withSign(number(1), x), How::OLT, 0);
  return withSign(select(left, minus(number(numbers::pi), acute), acute), y);
}
