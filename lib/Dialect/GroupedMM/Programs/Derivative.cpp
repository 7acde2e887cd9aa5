//===- Derivative.cpp - The derivative of a scalar function ---------------===//

#include "Derivative.h"

#include "gg/Dialect/GroupedMM/Scalar.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gg::grouped_mm;
using Predicate = arith::CmpFPredicate;
namespace numbers = llvm::numbers;

namespace {

/// `u`, if the value is 1 + exp(u).
Value matchOnePlusExp(Value value) {
  if (auto sum = value.getDefiningOp<arith::AddFOp>())
    for (const int side : {0, 1})
      if (auto exp = sum.getOperand(side).getDefiningOp<math::ExpOp>();
          exp && matchPattern(sum.getOperand(1 - side), m_OneFloat()))
        return exp.getOperand();
  return nullptr;
}

/// The slope of a function of one value `x`, whose result is `y`.
std::optional<Scalar> slopeOf(Operation *op, Scalar x, Scalar y) {
  constexpr double kErfSlope = 2 * numbers::inv_sqrtpi;
  return TypeSwitch<Operation *, std::optional<Scalar>>(op)
      .Case([&](math::ExpOp) { return y; })
      .Case([&](math::Exp2Op) { return y * numbers::ln2; })
      .Case([&](math::ExpM1Op) { return x.apply<math::ExpOp>(); })
      .Case([&](math::LogOp) { return 1 / x; })
      .Case([&](math::Log1pOp) { return 1 / (1 + x); })
      .Case([&](math::Log2Op) { return numbers::log2e / x; })
      .Case([&](math::Log10Op) { return numbers::log10e / x; })
      .Case([&](math::SqrtOp) { return 0.5 / y; })
      .Case([&](math::RsqrtOp) { return -0.5 * y / x; })
      .Case([&](math::CbrtOp) { return 1 / (3 * (y * y)); })
      .Case([&](math::SinOp) { return x.apply<math::CosOp>(); })
      .Case([&](math::CosOp) { return -x.apply<math::SinOp>(); })
      .Case([&](math::TanOp) { return 1 + y * y; })
      .Case([&](math::AsinOp) { return (1 - x * x).apply<math::RsqrtOp>(); })
      .Case([&](math::AcosOp) { return -(1 - x * x).apply<math::RsqrtOp>(); })
      .Case([&](math::AtanOp) { return 1 / (1 + x * x); })
      .Case([&](math::SinhOp) { return x.apply<math::CoshOp>(); })
      .Case([&](math::CoshOp) { return x.apply<math::SinhOp>(); })
      .Case([&](math::TanhOp) { return 1 - y * y; })
      .Case([&](math::AsinhOp) { return (x * x + 1).apply<math::RsqrtOp>(); })
      .Case([&](math::AcoshOp) { return (x * x - 1).apply<math::RsqrtOp>(); })
      .Case([&](math::AtanhOp) { return 1 / (1 - x * x); })
      .Case([&](math::ErfOp) { return kErfSlope * (-(x * x)).apply<math::ExpOp>(); })
      .Case([&](math::ErfcOp) { return -kErfSlope * (-(x * x)).apply<math::ExpOp>(); })
      .Case([&](math::AbsFOp) {
        const Scalar zero = x.like(0);
        return x.choose(Predicate::OEQ, zero, zero, x.like(1).apply<math::CopySignOp>(x));
      })
      .Default(std::nullopt);
}

class Differentiator {
public:
  explicit Differentiator(ImplicitLocOpBuilder &b) : b(b) {}

  FailureOr<SmallVector<Value>> run(Value result, Value gradient, ValueRange inputs) {
    varying.insert_range(inputs);
    SmallVector<Operation *> ops;
    for (Operation &op : *b.getInsertionBlock()) {
      const bool stepwise =
          isa<math::CeilOp, math::FloorOp, math::RoundOp, math::RoundEvenOp, math::TruncOp>(op);
      if (op.getNumResults() == 1 && isa<FloatType>(op.getResult(0).getType()) && !stepwise &&
          llvm::any_of(op.getOperands(), [&](Value value) { return varying.contains(value); })) {
        varying.insert(op.getResult(0));
        ops.push_back(&op);
      }
    }
    add(result, [&] { return of(gradient); });
    for (Operation *op : llvm::reverse(ops)) {
      b.setLoc(op->getLoc());
      if (const Value known = gradients.lookup(op->getResult(0)); known && !pullBack(op, of(known)))
        return op->emitOpError("has no derivative that gg knows; state the activation's own");
    }
    return llvm::map_to_vector(inputs, [&](Value input) -> Value {
      const Value found = gradients.lookup(input);
      return found ? found : of(input).like(0).value;
    });
  }

private:
  Scalar of(Value value) { return {b, value}; }

  void add(Value operand, function_ref<Scalar()> term) {
    if (!varying.contains(operand))
      return;
    const Scalar made = term();
    const Value before = gradients.lookup(operand);
    gradients[operand] = before ? of(before) + made : made;
  }

  /// Where exp(u) overflows, the general rule for a / (1 + exp(u)) would make NaN of 0 * infinity.
  void pullBackQuotient(Scalar a, Scalar c, Scalar y, Scalar g) {
    add(a, [&] { return g / c; });
    if (const Value u = matchOnePlusExp(c))
      return add(u, [&] { return g * (y * ((matchPattern(a, m_OneFloat()) ? y : 1 / c) - 1)); });
    add(c, [&] { return -(g * (y / c)); });
  }

  void pullBackChoice(Value takesFirst, Value first, Value second, Scalar g) {
    add(first,
        [&] { return of(arith::SelectOp::create(b, takesFirst, g.value, g.like(0).value)); });
    add(second,
        [&] { return of(arith::SelectOp::create(b, takesFirst, g.like(0).value, g.value)); });
  }

  /// Adds to the operands' gradients, given `g`, the result's. False if there is no rule.
  bool pullBack(Operation *op, Scalar g) {
    const Scalar a = of(op->getOperand(0)), c = of(op->getOperands().back());
    const Scalar y = of(op->getResult(0));
    auto compare = [&](Predicate predicate, Value one, Value other) -> Value {
      return arith::CmpFOp::create(b, predicate, one, other);
    };
    bool known = true;
    TypeSwitch<Operation *>(op)
        .Case([&](arith::AddFOp) { add(a, [&] { return g; }), add(c, [&] { return g; }); })
        .Case([&](arith::SubFOp) { add(a, [&] { return g; }), add(c, [&] { return -g; }); })
        .Case([&](arith::MulFOp) { add(a, [&] { return g * c; }), add(c, [&] { return g * a; }); })
        .Case([&](arith::DivFOp) { pullBackQuotient(a, c, y, g); })
        .Case([&](arith::NegFOp) { add(a, [&] { return -g; }); })
        .Case<arith::ExtFOp, arith::TruncFOp>(
            [&](auto) { add(a, [&] { return g.as(a.value.getType()); }); })
        .Case([&](arith::SelectOp select) { pullBackChoice(a, select.getTrueValue(), c, g); })
        .Case<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(
            [&](auto) { pullBackChoice(compare(Predicate::OEQ, a, y), a, c, g); })
        .Case([&](math::ClampFOp clamp) {
          add(a, [&] { return a.choose(Predicate::OEQ, y, g, g.like(0)); });
          for (auto [bound, past] :
               {std::pair(clamp.getMin(), Predicate::OLT), {clamp.getMax(), Predicate::OGT}})
            add(bound, [&, bound = bound, past = past] {
              return a.choose(past, of(bound), g, g.like(0));
            });
        })
        .Case([&](math::FmaOp fma) {
          add(a, [&] { return g * of(fma.getB()); });
          add(fma.getB(), [&] { return g * a; });
          add(c, [&] { return g; });
        })
        .Case([&](math::CopySignOp) { add(a, [&] { return a.choose(Predicate::OEQ, y, g, -g); }); })
        .Case([&](math::PowFOp) {
          const Scalar zero = g.like(0);
          add(a, [&] {
            return c.choose(Predicate::OEQ, zero, zero, g * c * a.apply<math::PowFOp>(c - 1));
          });
          add(c,
              [&] { return y.choose(Predicate::OEQ, zero, zero, g * y * a.apply<math::LogOp>()); });
        })
        .Case([&](math::FPowIOp) {
          const Scalar n = of(arith::SIToFPOp::create(b, y.value.getType(), c.value));
          const Value one = arith::ConstantOp::create(b, b.getIntegerAttr(c.value.getType(), 1));
          const Scalar lower = a.apply<math::FPowIOp>(c.apply<arith::SubIOp>(one));
          add(a, [&] { return n.choose(Predicate::OEQ, g.like(0), g.like(0), g * n * lower); });
        })
        .Default([&](Operation *) {
          const std::optional<Scalar> slope = slopeOf(op, a, y);
          known = slope.has_value();
          if (slope)
            add(a, [&] { return g * *slope; });
        });
    return known;
  }

  ImplicitLocOpBuilder &b;
  DenseSet<Value> varying;
  DenseMap<Value, Value> gradients;
};

} // namespace

FailureOr<SmallVector<Value>> gg::grouped_mm::differentiate(ImplicitLocOpBuilder &b, Value result,
                                                            Value gradient, ValueRange inputs) {
  return Differentiator(b).run(result, gradient, inputs);
}
