//===- Bound.h - What a correct program may have for a value ----*- C++ -*-===//

#ifndef GG_LIB_REFERENCE_BOUND_H
#define GG_LIB_REFERENCE_BOUND_H

#include "llvm/ADT/ArrayRef.h"

#include <cmath>
#include <functional>

namespace llvm {
struct fltSemantics;
} // namespace llvm

namespace gg::trial {

/// Holds every f64 and every i64. Integers are signed, so true is -1.
using Number = long double;

/// So many spreads bound an error that is a sum of many with random signs.
constexpr int kSpreads = 6;

struct Bound {
  /// If the value is NaN, both ends are. If it may or may not be finite, they are infinite.
  Number low = 0, high = 0;
  /// The likeliest value, and the typical distance from it. A product's sum adds up spreads in
  /// squares: the worst case of its terms would hide a wrong scale, and more so in each layer.
  Number centre = 0, spread = 0;

  static Bound exactly(Number value) { return {value, value, value, 0}; }
  static Bound around(Number centre, Number radius, Number spread);
  static Bound unknown() { return {-INFINITY, INFINITY, 0, INFINITY}; }

  bool isExact() const { return !(low < high); }
  bool unbounded() const { return low < high && (std::isinf(low) || std::isinf(high)); }
  Number radius() const { return isExact() ? 0 : std::max(high - centre, centre - low); }
};

/// To the nearest, ties to even.
Number roundTo(Number value, const llvm::fltSemantics &type);
/// The largest error of that.
Number roundingError(Number value, const llvm::fltSemantics &type);

Bound round(const Bound &value, const llvm::fltSemantics &type);
/// For a tensor's element, which a kernel that uses it at once need not round.
Bound mayRound(const Bound &value, const llvm::fltSemantics &type);
/// One of the two, of which the first is likelier.
Bound either(const Bound &first, const Bound &second);

/// A function of up to three numbers, as a kernel computes it.
struct Step {
  std::function<Number(const Number *)> apply;
  /// What a kernel may be off by, before it rounds to the result's type.
  double relativeError = 0, absoluteError = 0;
  /// Null for a result that is not rounded.
  const llvm::fltSemantics *semantics = nullptr;
  /// The function has steps, so either end of its result is as likely as the other.
  bool jumps = false;
  /// The error is that of not rounding, so a result that the type holds has none.
  bool exactIfHeld = false;

  Bound operator()(llvm::ArrayRef<Bound> operands) const;
};

/// In f32, where a product may go into a sum unrounded.
Bound operator+(const Bound &a, const Bound &b);
Bound operator*(const Bound &a, const Bound &b);

} // namespace gg::trial

#endif // GG_LIB_REFERENCE_BOUND_H
