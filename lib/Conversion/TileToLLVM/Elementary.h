//===- Elementary.h - Elementary functions of f32 ---------------*- C++ -*-===//
//
// Each is right over the whole range of f32, relative to its result: near its zeros, on subnormal
// values and on huge ones. docs/targets.md gives the accuracy.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_CONVERSION_TILETOLLVM_ELEMENTARY_H
#define GG_LIB_CONVERSION_TILETOLLVM_ELEMENTARY_H

#include "Formulas.h"

#include "gg/Dialect/Tile/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace gg {

/// Emits functions of values of one type, which is f32 or a vector of it.
class Elementary {
public:
  using Value = mlir::Value;

  /// Emits before `op`, on the type of its result.
  Elementary(mlir::Operation *op, Backend backend);

  // These are good to a few ulp, but may take subnormal operands and results for zero.
  Value quickExp(Value x);
  Value quickExp2(Value x);
  Value quickReciprocal(Value x);
  Value quickRsqrt(Value x);
  Value quickSqrt(Value x);

  Value rsqrt(Value x);
  Value cbrt(Value x);
  Value remainder(Value x, Value y);

  // Exponentials.cpp
  Value exp(Value x);
  Value exp2(Value x);
  Value expm1(Value x);
  Value sinh(Value x);
  Value cosh(Value x);
  Value tanh(Value x);
  Value erf(Value x);
  Value log(Value x);
  Value log2(Value x);
  Value log10(Value x);
  Value log1p(Value x);
  Value asinh(Value x);
  Value acosh(Value x);
  Value atanh(Value x);
  /// The exponent is of floats or of integers.
  Value power(Value x, Value exponent);

  // Trigonometry.cpp
  Value sin(Value x);
  Value cos(Value x);
  Value tan(Value x);
  Value atan(Value x);
  Value atan2(Value y, Value x);

  Value times(Value x, Value y) { return e.make<mlir::arith::MulFOp>(x, y); }

private:
  using How = mlir::arith::CmpFPredicate;

  /// An angle as a number of quarter turns, and the sine and cosine of the rest.
  struct Turned {
    Value quarters, sine, cosine;
  };

  Value number(double value) { return e.number(type, value); }
  Value word(double value) { return e.number(words, value); }
  Value bits(Value x) { return e.make<mlir::arith::BitcastOp>(words, x); }
  Value fromBits(Value x) { return e.make<mlir::arith::BitcastOp>(type, x); }
  Value plus(Value x, Value y) { return e.make<mlir::arith::AddFOp>(x, y); }
  Value minus(Value x, Value y) { return e.make<mlir::arith::SubFOp>(x, y); }
  Value over(Value x, Value y) { return e.make<mlir::arith::DivFOp>(x, y); }
  Value fma(Value x, Value y, Value z) { return e.make<mlir::math::FmaOp>(x, y, z); }
  Value negated(Value x) { return e.make<mlir::arith::NegFOp>(x); }
  Value abs(Value x) { return e.make<mlir::math::AbsFOp>(x); }
  Value withSign(Value x, Value sign) { return e.make<mlir::math::CopySignOp>(x, sign); }
  Value compare(Value x, How how, double y) {
    return e.make<mlir::arith::CmpFOp>(how, x, number(y));
  }
  Value select(Value condition, Value yes, Value no) {
    return e.make<mlir::arith::SelectOp>(condition, yes, no);
  }
  Value choice(Value condition, double yes, double no) {
    return select(condition, number(yes), number(no));
  }
  Value hasBit(Value integers, int bit);
  Value isSubnormal(Value x) { return compare(abs(x), How::OLT, 0x1p-126); }
  /// The highest power comes first.
  Value polynomial(Value x, llvm::ArrayRef<double> coefficients);
  Value call(llvm::StringRef nvidia, llvm::StringRef amd, Value x);

  Value halfExp(Value x);
  Value odd(Value x, double reach, llvm::ArrayRef<double> series, Value far);
  Value logarithm(Value x, double ofTwo, double ofE);
  Value farInverse(Value x, Value near);
  Value product(Value x, int count);
  Turned turn(Value x);
  tile::Values turnFar(Value x);
  Value sineOf(const Turned &angle, Value quarters);

  tile::Emitter e;
  mlir::Type type, words, doubles;
  Backend backend;
};

} // namespace gg

#endif // GG_LIB_CONVERSION_TILETOLLVM_ELEMENTARY_H
