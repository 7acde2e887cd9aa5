//===- Formulas.cpp - Which formula each op gets --------------------------===//
//
// An activation is not hidden behind any product, so the functions that activations use get short
// formulas on the hardware's approximate instructions. The rest are here because upstream's
// expansions are wrong somewhere.
//
//===----------------------------------------------------------------------===//

#include "Elementary.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gg;
using Flags = arith::FastMathFlags;

void gg::relaxLogistic(Operation *op) {
  auto divide = dyn_cast<arith::DivFOp>(op);
  if (!divide || !matchPattern(divide.getLhs(), m_OneFloat()))
    return;
  auto sum = divide.getRhs().getDefiningOp<arith::AddFOp>();
  for (int side = 0; sum && side < 2; ++side) {
    auto grown = sum.getOperand(side).getDefiningOp<math::ExpOp>();
    if (grown && matchPattern(sum.getOperand(1 - side), m_OneFloat())) {
      divide.setFastmath(divide.getFastmath() | Flags::afn);
      if (grown->hasOneUse())
        grown.setFastmath(grown.getFastmath() | Flags::afn);
    }
  }
}

Value gg::buildFormula(Operation *op, Backend backend) {
  Elementary f(op, backend);
  const Value x = op->getOperand(0), y = op->getOperands().back();
  auto allows = [](auto op, Flags flags = Flags::afn) {
    return bitEnumContainsAny(op.getFastmath(), flags);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::DivFOp divide) {
        const bool quick = backend != Backend::CPU && allows(divide, Flags::afn | Flags::arcp);
        return quick ? f.times(x, f.quickReciprocal(y)) : Value();
      })
      .Case([&](math::ExpOp op) { return allows(op) ? f.quickExp(x) : f.exp(x); })
      .Case([&](math::Exp2Op op) { return allows(op) ? f.quickExp2(x) : f.exp2(x); })
      .Case([&](math::RsqrtOp op) { return allows(op) ? f.quickRsqrt(x) : f.rsqrt(x); })
      .Case([&](math::SqrtOp op) { return allows(op) ? f.quickSqrt(x) : Value(); })
      .Case([&](arith::RemFOp) { return f.remainder(x, y); })
      .Case([&](math::AcoshOp) { return f.acosh(x); })
      .Case([&](math::AsinhOp) { return f.asinh(x); })
      .Case([&](math::AtanOp) { return f.atan(x); })
      .Case([&](math::Atan2Op) { return f.atan2(x, y); })
      .Case([&](math::AtanhOp) { return f.atanh(x); })
      .Case([&](math::CbrtOp) { return f.cbrt(x); })
      .Case([&](math::CosOp) { return f.cos(x); })
      .Case([&](math::CoshOp) { return f.cosh(x); })
      .Case([&](math::ErfOp) { return f.erf(x); })
      .Case([&](math::ExpM1Op) { return f.expm1(x); })
      .Case([&](math::Log10Op) { return f.log10(x); })
      .Case([&](math::Log1pOp) { return f.log1p(x); })
      .Case([&](math::Log2Op) { return f.log2(x); })
      .Case([&](math::LogOp) { return f.log(x); })
      .Case([&](math::SinOp) { return f.sin(x); })
      .Case([&](math::SinhOp) { return f.sinh(x); })
      .Case([&](math::TanOp) { return f.tan(x); })
      .Case([&](math::TanhOp) { return f.tanh(x); })
      .Case<math::PowFOp, math::FPowIOp>([&](auto) { return f.power(x, y); })
      .Default(Value());
}
