//===- Math.cpp - Elementary functions without a library ------------------===//
//
// An activation is not hidden behind any product, so the functions that activations use get short
// formulas on the hardware's approximate instructions. The others take upstream's polynomials.
// docs/targets.md gives the accuracy.
//
//===----------------------------------------------------------------------===//

#include "KernelLowering.h"

#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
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

Type withElements(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

/// The ops of `arith` and `math`, as they are now.
SmallVector<Operation *> arithmeticOf(Operation *function) {
  return llvm::filter_to_vector(collect<Operation *>(function), [](Operation *op) {
    return isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect());
  });
}

/// Builds the value of one op on f32.
class Formulas {
public:
  Formulas(Operation *op, Backend backend)
      : e(op), op(op), type(op->getResult(0).getType()),
        hardware(backend == Backend::NVVM    ? &kNvidia
                 : backend == Backend::ROCDL ? &kAmd
                                             : nullptr) {}

  /// Null if the op is left to upstream.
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

/// Whether every back end has the op for every floating-point type, without a library.
bool isNative(Operation *op) {
  return isa<arith::ArithDialect>(op->getDialect())
             ? !isa<arith::RemFOp>(op)
             : isa<math::AbsFOp, math::CopySignOp, math::FmaOp, math::IsNaNOp, math::IsInfOp,
                   math::IsFiniteOp, math::IsNormalOp, math::ClampFOp, math::AbsIOp,
                   math::CountLeadingZerosOp, math::CountTrailingZerosOp, math::CtPopOp>(op);
}

/// The same, for f32 and f64.
bool isNativeWhenWide(Operation *op) {
  return isNative(op) || isa<math::FloorOp, math::CeilOp, math::TruncOp, math::RoundOp,
                             math::RoundEvenOp, math::SqrtOp, math::RsqrtOp>(op);
}

/// LLVM would abort on these, or call a library.
LogicalResult checkSupported(Operation *op) {
  if (isa<math::IPowIOp, arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return op->emitOpError("is not supported in a kernel");
  if (auto narrow = dyn_cast<arith::TruncFOp>(op); narrow && narrow.getRoundingmode()) {
    if (narrow.getRoundingmode() != arith::RoundingMode::to_nearest_even)
      return op->emitOpError("can only round to nearest even in a kernel");
    narrow.removeRoundingmodeAttr();
  }
  const bool moves = isa<arith::ConstantOp, arith::BitcastOp, arith::SelectOp>(op);
  for (const Value value :
       llvm::concat<const Value>(Values(op->getOperands()), Values(op->getResults()))) {
    const Type type = getElementTypeOrSelf(value);
    if (auto vector = dyn_cast<ShapedType>(value.getType());
        vector && (!isa<VectorType>(vector) || vector.getRank() != 1))
      return op->emitOpError("on ") << value.getType() << " is not supported in a kernel";
    if (type.isIndex())
      continue;
    if (type.getIntOrFloatBitWidth() > 64 ||
        !(moves || isa<IntegerType, BFloat16Type, Float16Type, Float32Type, Float64Type>(type)))
      return op->emitOpError("on ") << type << " is not supported in a kernel";
    if (type.isF64() && !isNativeWhenWide(op))
      return op->emitOpError("on f64 is not supported in a kernel; compute it in f32");
  }
  return success();
}

bool isHalf(Type type) { return isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(type)); }

/// Functions of f16 and bf16 are computed in f32, and so are their conversions to and from f64 and
/// from integers.
void widenHalves(Operation *op, Backend backend) {
  auto isDouble = [](Type type) { return getElementTypeOrSelf(type).isF64(); };
  const SmallVector<Type> types = {op->getResult(0).getType(), op->getOperand(0).getType()};
  const bool converts = isa<arith::ExtFOp, arith::TruncFOp>(op) && llvm::any_of(types, isDouble);
  const bool hostCalls =
      backend == Backend::CPU && isa<math::FmaOp, arith::MaxNumFOp, arith::MinNumFOp>(op);
  if (isNative(op) && !converts && !hostCalls && !isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return;
  Emitter e(op);
  auto widened = [&](Value value) { return withElements(value.getType(), e.getF32Type()); };
  for (OpOperand &operand : op->getOpOperands())
    if (isHalf(operand.get().getType()))
      operand.set(e.make<arith::ExtFOp>(widened(operand.get()), operand.get()));
  e.setInsertionPointAfter(op);
  for (Value result : op->getResults())
    if (const Type type = result.getType(); isHalf(type)) {
      result.setType(widened(result));
      auto narrow = e.make<arith::TruncFOp>(type, result);
      result.replaceAllUsesExcept(narrow, narrow);
    }
}

/// A division of integers can trap, and lanes past a tile's edge compute on anything. Where it
/// would, it divides by 1. The compiler's own divisions are of single indices.
void guardDivision(Operation *op) {
  const bool withSign =
      isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp>(op);
  if (!withSign && !isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    return;
  const Type type = op->getResult(0).getType();
  if (APInt known; type.isIndex() || (matchPattern(op->getOperand(1), m_ConstantInt(&known)) &&
                                      known.isStrictlyPositive()))
    return;
  Emitter e(op);
  const Value zero = e.make<arith::ConstantOp>(e.getZeroAttr(type));
  const Value one = e.make<arith::ConstantOp>(e.getOneAttr(type));
  auto equal = [&](Value x, Value y) -> Value {
    return e.make<arith::CmpIOp>(arith::CmpIPredicate::eq, x, y);
  };
  const Value dividend = op->getOperand(0), divisor = op->getOperand(1);
  Value traps = equal(divisor, zero);
  if (withSign) {
    // The least integer is its own negation.
    const Value least = equal(e.make<arith::AddIOp>(dividend, dividend), zero);
    const Value negates = equal(e.make<arith::AddIOp>(divisor, one), zero);
    traps = e.make<arith::OrIOp>(traps, e.make<arith::AndIOp>(least, negates));
  }
  op->setOperand(1, e.make<arith::SelectOp>(traps, one, divisor));
}

/// Ops that no upstream pattern takes; its one for `math.clampf` swaps the bounds.
void splitCompound(Operation *op) {
  Emitter e(op);
  const Value x = op->getOperand(0);
  if (isa<math::SincosOp>(op))
    replace(op, {e.make<math::SinOp>(x), e.make<math::CosOp>(x)});
  else if (auto clamp = dyn_cast<math::ClampFOp>(op))
    replace(op, {e.make<arith::MaximumFOp>(e.make<arith::MinimumFOp>(x, clamp.getMax()),
                                           clamp.getMin())});
  else if (isa<math::IsInfOp, math::IsNormalOp>(op))
    replace(op, {e.make<LLVM::IsFPClass>(op->getResult(0).getType(), x,
                                         isa<math::IsInfOp>(op) ? llvm::fcInf : llvm::fcNormal)});
}

void applyUpstreamExpansions(Operation *function) {
  RewritePatternSet patterns(function->getContext());
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  math::populateExpansionPatterns(patterns, {"sinh", "cosh", "tan", "acosh", "atanh"});
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef) { return true; });
  const auto pending = llvm::filter_to_vector(arithmeticOf(function), [](Operation *op) {
    return !isNativeWhenWide(op) ||
           isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op);
  });
  if (pending.empty())
    return;
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps).enableConstantCSE(false);
  // Whatever is left is reported by the conversion.
  (void)applyOpPatternsGreedily(pending, std::move(patterns), config);
}

} // namespace

LogicalResult gg::lowerMath(LLVM::LLVMFuncOp function, const Target &target) {
  for (Operation *op : arithmeticOf(function))
    if (failed(checkSupported(op)))
      return failure();
  auto forEach = [&](function_ref<void(Operation *)> rewrite) {
    for (Operation *op : arithmeticOf(function))
      if (op->getNumOperands() != 0)
        rewrite(op);
  };
  forEach([&](Operation *op) { widenHalves(op, target.backend); });
  forEach(guardDivision);
  forEach(splitCompound);
  forEach([&](Operation *op) {
    if (getElementTypeOrSelf(op->getResult(0)).isF32())
      if (const Value value = Formulas(op, target.backend).build())
        replace(op, value);
  });
  applyUpstreamExpansions(function);
  return success();
}

void gg::addMathPatterns(LLVMTypeConverter &converter, RewritePatternSet &patterns) {
  populateMathToLLVMConversionPatterns(converter, patterns);
}
