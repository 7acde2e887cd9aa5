//===- TraceRules.cpp - Elementwise operators as scalar expressions -------===//
//
// A tracer decomposes any other operator into these. The common activations have rules of their
// own, in which a function and its derivative share their work.
//
//===----------------------------------------------------------------------===//

#include "TraceRules.h"

#include "gg/Calls/Calls.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;
using Predicate = arith::CmpFPredicate;
using Given = const Operands &;
namespace numbers = llvm::numbers;

namespace {

constexpr double kCubic = 0.044715, kTanhScale = 2 * numbers::sqrt2 * numbers::inv_sqrtpi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Scalar compare(Scalar x, Predicate predicate, Scalar y) {
  return {x.b, arith::CmpFOp::create(x.b, predicate, x.value, y.value)};
}
Scalar is(Scalar x, double number) { return compare(x, Predicate::OEQ, x.like(number)); }
Scalar pick(Scalar truth, Scalar then, Scalar otherwise) {
  return truth.apply<arith::SelectOp>(then, otherwise);
}
Scalar toNumber(Scalar truth) { return Operands{truth.b, {truth}}[0]; }
Scalar magnitude(Scalar x) { return x.apply<math::AbsFOp>(); }

template <typename Op>
Scalar unary(Given x) {
  return x[0].apply<Op>();
}
template <typename Op>
Scalar binary(Given x) {
  return x[0].apply<Op>(x[1]);
}
template <typename Op>
Scalar logical(Given x) {
  return x.truth(0).apply<Op>(x.truth(1));
}
template <Predicate kPredicate>
Scalar comparison(Given x) {
  return compare(x[0], kPredicate, x[1]);
}

/// The third operand is `alpha`.
Scalar scaled(Given x, size_t index) { return x.has(2) ? x[index] * x[2] : x[index]; }

/// (1 + tanh(u)) / 2 = sigmoid(2 u)
Scalar geluFactor(Scalar x, bool tanh) {
  return tanh ? sigmoid(x * (kTanhScale + kCubic * kTanhScale * (x * x)))
              : 0.5 + 0.5 * (x * numbers::inv_sqrt2).apply<math::ErfOp>();
}

Scalar geluBackward(Given given) {
  const Scalar x = given[1], factor = geluFactor(x, given.word == "tanh");
  if (given.word == "tanh")
    return given[0] *
           (factor + x * factor * (1 - factor) * (kTanhScale + 3 * kCubic * kTanhScale * (x * x)));
  return given[0] * (factor + x * (-0.5 * (x * x)).apply<math::ExpOp>() *
                                  (numbers::inv_sqrt2 * numbers::inv_sqrtpi));
}

Scalar siluBackward(Given given) {
  const Scalar x = given[1], factor = sigmoid(x);
  return given[0] * (factor + x * factor * (1 - factor));
}

/// No gradient where `x` does not pass the threshold.
Scalar above(Given given, Scalar x) {
  return x.choose(Predicate::OLE, given[2], x.like(0), given[0]);
}

Scalar clamp(Given x) {
  const Scalar raised = x.has(1) ? x[0].apply<arith::MaximumFOp>(x[1]) : x[0];
  return x.has(2) ? raised.apply<arith::MinimumFOp>(x[2]) : raised;
}

Scalar power(Given given) {
  const Scalar x = given[0];
  APFloat known(0.0F);
  const float n =
      matchPattern(given[1].value, m_ConstantFloat(&known)) ? known.convertToFloat() : NAN;
  if (std::abs(n) == 0.5F)
    return n > 0 ? x.apply<math::SqrtOp>() : x.apply<math::RsqrtOp>();
  if (!llvm::is_contained({0.F, 1.F, 2.F, 3.F, 4.F}, std::abs(n)))
    return x.apply<math::PowFOp>(given[1]);
  Value product = n == 0 ? x.like(1) : x;
  for (int count = 1; count < int(std::abs(n)); ++count)
    product = Scalar{x.b, product} * x;
  return n < 0 ? 1 / Scalar{x.b, product} : Scalar{x.b, product};
}

Scalar sign(Given x) {
  return toNumber(compare(x[0], Predicate::OGT, x[0].like(0))) -
         toNumber(compare(x[0], Predicate::OLT, x[0].like(0)));
}

Scalar roundedTo(Given x, Type type) { return x[0].as(type).as(x.b.getF32Type()); }

// Of a rule's names, those that are MLIR's occur in programs that were exported with gg 0.2.
constexpr TraceRule kRules[] = {
    {"abs absf", 1, unary<math::AbsFOp>},
    {"ceil", 1, unary<math::CeilOp>},
    {"cos", 1, unary<math::CosOp>},
    {"cosh", 1, unary<math::CoshOp>},
    {"erf", 1, unary<math::ErfOp>},
    {"exp", 1, unary<math::ExpOp>},
    {"exp2", 1, unary<math::Exp2Op>},
    {"expm1", 1, unary<math::ExpM1Op>},
    {"floor", 1, unary<math::FloorOp>},
    {"log", 1, unary<math::LogOp>},
    {"log1p", 1, unary<math::Log1pOp>},
    {"log2", 1, unary<math::Log2Op>},
    {"neg negf", 1, unary<arith::NegFOp>},
    {"round roundeven", 1, unary<math::RoundEvenOp>},
    {"rsqrt", 1, unary<math::RsqrtOp>},
    {"sin", 1, unary<math::SinOp>},
    {"sinh", 1, unary<math::SinhOp>},
    {"sqrt", 1, unary<math::SqrtOp>},
    {"tanh", 1, unary<math::TanhOp>},
    {"trunc", 1, unary<math::TruncOp>},
    {"add addf", 2, [](Given x) { return x[0] + scaled(x, 1); }},
    {"sub subf", 2, [](Given x) { return x[0] - scaled(x, 1); }},
    {"rsub", 2, [](Given x) { return x[1] - scaled(x, 0); }},
    {"mul mulf", 2, binary<arith::MulFOp>},
    {"div divf", 2, binary<arith::DivFOp>},
    {"reciprocal", 1, [](Given x) { return 1 / x[0]; }},
    {"pow powf", 2, power},
    {"maximum clamp_min maximumf", 2, binary<arith::MaximumFOp>},
    {"minimum clamp_max minimumf", 2, binary<arith::MinimumFOp>},
    {"clamp", 1, clamp},
    {"sign sgn", 1, sign},
    {"eq oeq", 2, comparison<Predicate::OEQ>},
    {"ne une", 2, comparison<Predicate::UNE>},
    {"gt ogt", 2, comparison<Predicate::OGT>},
    {"ge oge", 2, comparison<Predicate::OGE>},
    {"lt olt", 2, comparison<Predicate::OLT>},
    {"le ole", 2, comparison<Predicate::OLE>},
    {"isnan", 1, [](Given x) { return compare(x[0], Predicate::UNE, x[0]); }},
    {"isinf", 1, [](Given x) { return is(magnitude(x[0]), kInfinity); }},
    {"isneginf", 1, [](Given x) { return is(x[0], -kInfinity); }},
    {"isposinf", 1, [](Given x) { return is(x[0], kInfinity); }},
    {"logical_and bitwise_and and andi", 2, logical<arith::AndIOp>},
    {"logical_or bitwise_or or ori", 2, logical<arith::OrIOp>},
    {"logical_xor bitwise_xor xor xori", 2, logical<arith::XOrIOp>},
    {"logical_not bitwise_not", 1, [](Given x) { return is(x[0], 0); }},
    {"where select", 3, [](Given x) { return pick(x.truth(0), x[1], x[2]); }},
    {"masked_fill", 3, [](Given x) { return pick(x.truth(1), x[2], x[0]); }},
    {"relu", 1, [](Given x) { return x[0].apply<arith::MaximumFOp>(x[0].like(0)); }},
    {"threshold_backward", 3, [](Given x) { return above(x, x[1]); }},
    {"hardshrink_backward softshrink_backward", 3,
     [](Given x) { return above(x, magnitude(x[1])); }},
    {"sigmoid", 1, [](Given x) { return sigmoid(x[0]); }},
    {"sigmoid_backward", 2, [](Given x) { return x[0] * x[1] * (1 - x[1]); }},
    {"tanh_backward", 2, [](Given x) { return x[0] * (1 - x[1] * x[1]); }},
    {"log_sigmoid_backward", 2, [](Given x) { return x[0] * sigmoid(-x[1]); }},
    {"silu", 1, [](Given x) { return x[0] * sigmoid(x[0]); }},
    {"silu_backward", 2, siluBackward},
    {"gelu", 1, [](Given x) { return gelu(x[0], x.word == "tanh"); }},
    {"gelu_backward", 2, geluBackward},
    // A value as a tensor of each type would hold it.
    {"bool", 1, [](Given x) { return x.truth(0); }},
    {"bfloat16", 1, [](Given x) { return roundedTo(x, x.b.getBF16Type()); }},
    {"float16", 1, [](Given x) { return roundedTo(x, x.b.getF16Type()); }}};

} // namespace

Scalar calls::sigmoid(Scalar x) { return 1 / (1 + (-x).apply<math::ExpOp>()); }

Scalar calls::gelu(Scalar x, bool tanh) { return x * geluFactor(x, tanh); }

Scalar Operands::operator[](size_t index) const {
  const Scalar value = {b, values[index]};
  if (values[index].getType().isF32())
    return value;
  const Scalar one = {b, arith::ConstantOp::create(b, b.getF32FloatAttr(1))};
  return pick(value, one, one.like(0));
}

Scalar Operands::truth(size_t index) const {
  const Scalar value = {b, values[index]};
  return values[index].getType().isF32() ? compare(value, Predicate::UNE, value.like(0)) : value;
}

const TraceRule *calls::findRule(StringRef name) {
  const TraceRule *found = llvm::find_if(kRules, [&](const TraceRule &rule) {
    return llvm::is_contained(llvm::split(rule.names, " "), name);
  });
  return found == std::end(kRules) ? nullptr : found;
}

std::string gg::listTraceable() {
  std::string names;
  for (const TraceRule &rule : kRules)
    names += rule.names.str() + " ";
  return names;
}
