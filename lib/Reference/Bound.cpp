//===- Bound.cpp - What a correct program may have for a value ------------===//

#include "Bound.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"

using namespace gg::trial;
using llvm::APFloat;
using llvm::ArrayRef;

namespace {

using Point = std::array<Number, 3>;

/// The distance between the type's values around this one.
double stepAt(double value, const llvm::fltSemantics &type) {
  const int exponent = std::max(std::ilogb(value), APFloat::semanticsMinExponent(type));
  return std::ldexp(1.0, exponent + 1 - int(APFloat::semanticsPrecision(type)));
}

Bound settle(Bound bound) {
  if (bound.unbounded())
    return Bound::unknown();
  if (bound.isExact())
    return Bound::exactly(bound.low);
  bound.spread = std::min(bound.spread, bound.radius());
  return bound;
}

/// The bounds are narrow, so a function's extremes lie at their ends, or at a zero between them.
Bound hull(const Step &step, ArrayRef<Bound> operands, Point centres) {
  Bound bound = Bound::exactly(step.apply(centres.data()));
  int probes = 1, nans = std::isnan(bound.centre);
  Point x{};
  auto probe = [&](auto &next, size_t operand) -> void {
    if (operand == operands.size()) {
      const Number value = step.apply(x.data());
      bound.low = std::fmin(bound.low, value);
      bound.high = std::fmax(bound.high, value);
      ++probes;
      nans += std::isnan(value);
      return;
    }
    const Bound &own = operands[operand];
    const Point points = {own.low, own.high, 0};
    for (int point = 0; point < 1 + !own.isExact() + (own.low < 0 && 0 < own.high); ++point) {
      x[operand] = points[point];
      next(next, operand + 1);
    }
  };
  probe(probe, 0);
  if (nans > 0)
    return nans == probes ? Bound::exactly(NAN) : Bound::unknown();

  // The operands may have one cause, so their spreads add up.
  for (auto [operand, own] : llvm::enumerate(operands)) {
    if (own.isExact())
      continue;
    Number moved = 0;
    for (const Number end : {own.centre - own.spread, own.centre + own.spread}) {
      x = centres;
      x[operand] = std::isnan(end) ? own.centre : std::clamp(end, own.low, own.high);
      moved = std::fmax(moved, std::abs(step.apply(x.data()) - bound.centre));
    }
    bound.spread += moved;
  }
  bound.spread = step.jumps ? bound.radius() : std::max(bound.spread, bound.radius() / kSpreads);
  return bound;
}

} // namespace

Bound Bound::around(Number centre, Number radius, Number spread) {
  if (!std::isfinite(centre))
    return exactly(centre);
  return std::isfinite(radius) ? settle({centre - radius, centre + radius, centre, spread})
                               : unknown();
}

Number gg::trial::roundTo(Number value, const llvm::fltSemantics &type) {
  if (&type == &APFloat::IEEEsingle())
    return float(value);
  const auto near = double(value);
  if (!std::isfinite(near) || &type == &APFloat::IEEEdouble())
    return near;
  const double step = stepAt(near, type), rounded = std::nearbyint(near / step) * step;
  return std::ilogb(rounded) > APFloat::semanticsMaxExponent(type) ? rounded * INFINITY : rounded;
}

Number gg::trial::roundingError(Number value, const llvm::fltSemantics &type) {
  return std::isfinite(value) ? stepAt(double(value), type) / 2 : 0;
}

Bound gg::trial::round(const Bound &value, const llvm::fltSemantics &type) {
  if (value.isExact())
    return Bound::exactly(roundTo(value.low, type));
  // Where the ends round apart, the likeliest value is off by a whole step half of the time at
  // most.
  const Number noise = M_SQRT2 * roundingError(value.centre, type);
  return settle({roundTo(value.low, type), roundTo(value.high, type), roundTo(value.centre, type),
                 std::sqrt(value.spread * value.spread + noise * noise)});
}

Bound gg::trial::mayRound(const Bound &value, const llvm::fltSemantics &type) {
  Bound bound = round(value, type);
  if (!std::isfinite(bound.low) || !std::isfinite(bound.high))
    return bound;
  bound.low = std::min(bound.low, value.low);
  bound.high = std::max(bound.high, value.high);
  bound.spread = std::max(bound.spread, std::abs(value.centre - bound.centre) + value.spread);
  return settle(bound);
}

Bound gg::trial::either(const Bound &first, const Bound &second) {
  if (std::isnan(first.low) != std::isnan(second.low))
    return Bound::unknown();
  return settle({std::fmin(first.low, second.low), std::fmax(first.high, second.high), first.centre,
                 INFINITY});
}

Bound Step::operator()(ArrayRef<Bound> operands) const {
  Point centres{};
  for (auto [centre, operand] : llvm::zip(centres, operands))
    centre = operand.centre;
  Bound bound = llvm::all_of(operands, std::mem_fn(&Bound::isExact))
                    ? Bound::exactly(apply(centres.data()))
                    : settle(hull(*this, operands, centres));
  const bool held = exactIfHeld && bound.isExact() && roundTo(bound.low, *semantics) == bound.low;
  if (!held && std::isfinite(bound.low)) {
    auto error = [&](Number value) { return std::abs(value) * relativeError + absoluteError; };
    bound = {bound.low - error(bound.low), bound.high + error(bound.high), bound.centre,
             bound.spread + error(bound.centre) / 2};
  }
  return semantics ? round(bound, *semantics) : bound;
}

Bound gg::trial::operator+(const Bound &a, const Bound &b) {
  static const Step add = {[](const Number *x) { return x[0] + x[1]; }, 0, 0,
                           &APFloat::IEEEsingle()};
  return add({a, b});
}

Bound gg::trial::operator*(const Bound &a, const Bound &b) {
  static const Step multiply = {
      [](const Number *x) { return x[0] * x[1]; }, 0x1p-23, 0, &APFloat::IEEEsingle(), false, true};
  return multiply({a, b});
}
