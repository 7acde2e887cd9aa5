//===- Formulas.cpp - Elementary functions of f32 -------------------------===//
//
// An activation is not hidden behind any product, so the functions that activations use get short
// formulas on the hardware's approximate instructions. The rest are here because upstream's
// expansions are wrong somewhere. docs/targets.md gives the accuracy.
//
//===----------------------------------------------------------------------===//

#include "Formulas.h"

#include "gg/Dialect/Tile/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace gg;
using namespace gg::tile;
using arith::CmpFPredicate;
namespace numbers = llvm::numbers;

namespace {

/// Intrinsics on one f32. They are good to a few ulp, and take subnormal values for zero.
struct Approximations {
  StringRef exp2, log2, reciprocal, rsqrt, sqrt;
};
constexpr Approximations kNvidia = {"llvm.nvvm.ex2.approx.ftz", "llvm.nvvm.lg2.approx.ftz.f",
                                    "llvm.nvvm.rcp.approx.ftz.f", "llvm.nvvm.rsqrt.approx.ftz.f",
                                    "llvm.nvvm.sqrt.approx.ftz.f"};
constexpr Approximations kAmd = {"llvm.amdgcn.exp2", "llvm.amdgcn.log", "llvm.amdgcn.rcp",
                                 "llvm.amdgcn.rsq", "llvm.amdgcn.sqrt"};

/// Builds the value of one op on f32.
class Formulas {
public:
  Formulas(Operation *op, Backend backend)
      : e(op), op(op), type(op->getResult(0).getType()),
        hardware(backend == Backend::NVVM    ? &kNvidia
                 : backend == Backend::ROCDL ? &kAmd
                                             : nullptr) {}

  Value build() {
    const Value x = op->getOperand(0), y = op->getOperands().back();
    const Value anywhere =
        TypeSwitch<Operation *, Value>(op)
            .Case([&](math::Exp2Op) { return exp2(x); })
            .Case(
                [&](math::Log10Op) { return times(log2(x), number(numbers::ln2 / numbers::ln10)); })
            .Case([&](math::TanhOp) { return tanh(x); })
            .Case([&](math::ErfOp) { return erf(x); })
            .Case([&](math::AsinhOp) { return asinh(x); })
            .Case([&](math::Atan2Op) { return angle(y, x); })
            .Case([&](math::CbrtOp) {
              return select(compare(abs(x), CmpFPredicate::OEQ, INFINITY), x,
                            e.make<math::CbrtOp>(x));
            })
            .Case([&](math::PowFOp) { return power(x, y); })
            .Case([&](math::FPowIOp) { return power(x, e.createOrFold<arith::SIToFPOp>(type, y)); })
            .Case([&](arith::RemFOp) { return remainder(x, y); })
            .Default(Value());
    if (anywhere || !hardware)
      return anywhere;
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](math::ExpOp) { return exp2(times(x, number(numbers::log2e))); })
        .Case([&](math::Log2Op) { return log2(x); })
        .Case([&](math::LogOp) { return times(log2(x), number(numbers::ln2)); })
        .Case([&](math::SqrtOp) { return call(hardware->sqrt, x); })
        .Case([&](math::RsqrtOp) { return call(hardware->rsqrt, x); })
        .Case([&](arith::DivFOp divide) {
          using Flags = arith::FastMathFlags;
          return bitEnumContainsAny(divide.getFastmath(), Flags::afn | Flags::arcp)
                     ? times(x, reciprocal(y))
                     : Value();
        })
        .Default(Value());
  }

private:
  Value number(double value) { return e.number(type, value); }
  Value plus(Value x, Value y) { return e.make<arith::AddFOp>(x, y); }
  Value minus(Value x, Value y) { return e.make<arith::SubFOp>(x, y); }
  Value times(Value x, Value y) { return e.make<arith::MulFOp>(x, y); }
  Value abs(Value x) { return e.make<math::AbsFOp>(x); }
  Value withSign(Value x, Value sign) { return e.make<math::CopySignOp>(x, sign); }
  Value compare(Value x, CmpFPredicate how, double y) {
    return e.make<arith::CmpFOp>(how, x, number(y));
  }
  Value select(Value condition, Value yes, Value no) {
    return e.make<arith::SelectOp>(condition, yes, no);
  }
  Value hasFraction(Value x) {
    return e.make<arith::CmpFOp>(CmpFPredicate::UNE, x, e.make<math::FloorOp>(x));
  }
  /// The highest power comes first.
  Value polynomial(Value x, ArrayRef<double> coefficients) {
    Value sum = number(coefficients.front());
    for (const double coefficient : coefficients.drop_front())
      sum = e.make<math::FmaOp>(sum, x, number(coefficient));
    return sum;
  }

  Value call(StringRef intrinsic, Value x) {
    auto scalar = [&](Value element) -> Value {
      return e.make<LLVM::CallIntrinsicOp>(e.getF32Type(), e.getStringAttr(intrinsic), element)
          .getResult(0);
    };
    if (!isa<VectorType>(type))
      return scalar(x);
    const Values elements = e.make<vector::ToElementsOp>(x).getResults();
    return e.make<vector::FromElementsOp>(type, llvm::map_to_vector(elements, scalar));
  }

  Value reciprocal(Value x) {
    return hardware ? call(hardware->reciprocal, x) : e.make<arith::DivFOp>(number(1), x);
  }
  Value log2(Value x) { return hardware ? call(hardware->log2, x) : e.make<math::Log2Op>(x); }

  /// Exact at integers, as the hardware is; upstream's `exp(x ln 2)` is not.
  Value exp2(Value x) {
    if (hardware)
      return call(hardware->exp2, x);
    x = select(compare(x, CmpFPredicate::OGT, 128), number(128), x);
    x = select(compare(x, CmpFPredicate::OLT, -127), number(-127), x);
    const Value whole = e.make<math::FloorOp>(x);
    // The low bits of this sum are the biased exponent.
    const Type words = withElements(type, e.getI32Type());
    const Value biased = e.make<arith::BitcastOp>(words, plus(whole, number(0x1p23 + 127)));
    const Value shift = e.number(words, 23);
    const Value scale = e.make<arith::BitcastOp>(type, e.make<arith::ShLIOp>(biased, shift));
    return times(scale, e.make<math::ExpOp>(times(minus(x, whole), number(numbers::ln2))));
  }

  /// An odd function that rises to 1. Near 0, where `far` cancels, it is its Taylor series.
  Value saturating(Value x, ArrayRef<double> series, function_ref<Value(Value)> far) {
    const Value size = abs(x), near = times(x, polynomial(times(x, x), series));
    const Value isFar = compare(size, CmpFPredicate::OGE, 0.25);
    return select(isFar, withSign(far(size), x), near);
  }

  Value tanh(Value x) {
    return saturating(x, {-17.0 / 315, 2.0 / 15, -1.0 / 3, 1}, [&](Value size) {
      const Value grown = exp2(times(size, number(2 * numbers::log2e)));
      return polynomial(reciprocal(plus(grown, number(1))), {-2, 1});
    });
  }

  Value erf(Value x) {
    constexpr double kSlope = 2 * numbers::inv_sqrtpi;
    // A minimax fit of log2(erfc) from 0.25 to 4.2, for the relative error of erf. It goes on
    // falling.
    constexpr double kTail[] = {-0.00283390251, 0.0290398245, -0.147672884,
                                -0.919305753,   -1.62761062,  -3.3203685e-05};
    return saturating(x, {-kSlope / 42, kSlope / 10, -kSlope / 3, kSlope},
                      [&](Value size) { return minus(number(1), exp2(polynomial(size, kTail))); });
  }

  /// Upstream's cancels for negative values. Past 2^12, the 1 under the root is lost anyway.
  Value asinh(Value x) {
    const Value size = abs(x), square = times(x, x);
    const Value root = e.make<math::SqrtOp>(plus(square, number(1)));
    const Value excess = times(square, reciprocal(plus(root, number(1))));
    const Value near = e.make<math::Log1pOp>(plus(size, excess));
    const Value far = polynomial(log2(size), {numbers::ln2, numbers::ln2});
    return withSign(select(compare(size, CmpFPredicate::OGT, 0x1p12), far, near), x);
  }

  /// C's `atan2`. Upstream's is wrong where both are zero or infinite.
  Value angle(Value x, Value y) {
    const Value run = abs(x), rise = abs(y), slope = e.make<arith::DivFOp>(rise, run);
    const Value diagonal = select(compare(y, CmpFPredicate::OEQ, 0), number(0), number(1));
    const Value equal = e.make<arith::CmpFOp>(CmpFPredicate::OEQ, rise, run);
    const Value acute = e.make<math::AtanOp>(select(equal, diagonal, slope));
    const Value left = compare(withSign(number(1), x), CmpFPredicate::OLT, 0);
    return withSign(select(left, minus(number(numbers::pi), acute), acute), y);
  }

  /// C's `pow`. Upstream's has no negative bases.
  Value power(Value x, Value y) {
    constexpr int kLargestProduct = 64;
    if (APFloat known(0.F); matchPattern(y, m_ConstantFloat(&known)) && known.isInteger() &&
                            std::abs(known.convertToFloat()) <= kLargestProduct)
      return product(x, int(known.convertToFloat()));
    const Value size = abs(x);
    Value result = exp2(times(y, log2(size)));
    result = select(compare(size, CmpFPredicate::OEQ, 1), number(1), result);
    result = select(compare(y, CmpFPredicate::OEQ, 0), number(1), result);
    const Value whole = select(hasFraction(times(y, number(0.5))), withSign(result, x), result);
    const Value negative = compare(x, CmpFPredicate::OLT, 0);
    const Value finite = compare(x, CmpFPredicate::OGT, -INFINITY);
    const Value root = select(e.make<arith::AndIOp>(negative, finite), number(NAN), result);
    return select(hasFraction(y), root, whole);
  }

  Value product(Value x, int count) {
    if (count < 0)
      return e.make<arith::DivFOp>(number(1), product(x, -count));
    if (count < 2)
      return count ? x : number(1);
    const Value half = product(x, count / 2), square = times(half, half);
    return count % 2 ? times(square, x) : square;
  }

  /// C's `fmod`, by long division. A digit of 28 bits times the divisor is exact in f64, and ten of
  /// them span the range of f32.
  Value remainder(Value x, Value y) {
    const Type wide = withElements(type, e.getF64Type());
    const Value dividend = e.make<arith::ExtFOp>(wide, x), divisor = e.make<arith::ExtFOp>(wide, y);
    const Values start = {dividend, times(divisor, e.number(wide, 0x1p252))};
    const Values end = e.loop(0, 10, 1, start, [&](Int, ValueRange now) -> Values {
      const Value digit = e.make<math::TruncOp>(e.make<arith::DivFOp>(now[0], now[1]));
      return {minus(now[0], times(digit, now[1])), times(now[1], e.number(wide, 0x1p-28))};
    });
    const Value rest = withSign(e.make<arith::TruncFOp>(type, end[0]), x), size = abs(x);
    return select(e.make<arith::CmpFOp>(CmpFPredicate::OLT, size, abs(y)), x, rest);
  }

  Emitter e;
  Operation *op;
  Type type;
  const Approximations *hardware;
};

} // namespace

Value gg::buildFormula(Operation *op, Backend backend) { return Formulas(op, backend).build(); }
