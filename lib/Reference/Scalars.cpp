//===- Scalars.cpp - What the arith and math ops mean ---------------------===//

#include "Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringMap.h"

#include <cmath>

using namespace mlir;
using namespace gg::trial;
using Function = decltype(Step::apply);
using Plain = Number (*)(const Number *);

namespace {

/// A function of the operands x[0], x[1] and x[2].
#define OF(expression) [](const Number *x) -> Number { return expression; }

/// Those whose result is at most rounded.
const llvm::StringMap<Plain> &exactFunctions() {
  static const llvm::StringMap<Plain> table = {
      {"addf", OF(x[0] + x[1])},
      {"subf", OF(x[0] - x[1])},
      {"mulf", OF(x[0] * x[1])},
      {"negf", OF(-x[0])},
      {"remf", OF(std::fmod(x[0], x[1]))},
      {"maxnumf", OF(std::fmax(x[0], x[1]))},
      {"minnumf", OF(std::fmin(x[0], x[1]))},
      {"maximumf", OF(std::isnan(x[0]) || x[0] > x[1] ? x[0] : x[1])},
      {"minimumf", OF(std::isnan(x[0]) || x[0] < x[1] ? x[0] : x[1])},
      {"clampf", OF(std::min(std::max(x[0], x[1]), x[2]))},
      {"select", OF(x[0] != 0 ? x[1] : x[2])},
      {"extf", OF(x[0])},
      {"truncf", OF(x[0])},
      {"extsi", OF(x[0])},
      {"sitofp", OF(x[0])},
      {"absf", OF(std::abs(x[0]))},
      {"copysign", OF(std::copysign(x[0], x[1]))},
      {"fma", OF(x[0] * x[1] + x[2])},
      {"floor", OF(std::floor(x[0]))},
      {"ceil", OF(std::ceil(x[0]))},
      {"trunc", OF(std::trunc(x[0]))},
      {"round", OF(std::round(x[0]))},
      {"roundeven", OF(std::nearbyint(x[0]))},
      {"isnan", OF(-int(std::isnan(x[0])))},
      {"isinf", OF(-int(std::isinf(x[0])))},
      {"isfinite", OF(-int(std::isfinite(x[0])))}};
  return table;
}

/// Those that a kernel approximates, to a share of the result.
const llvm::StringMap<Plain> &powerFunctions() {
  static const llvm::StringMap<Plain> table = {
      {"divf", OF(x[0] / x[1])},          {"sqrt", OF(std::sqrt(x[0]))},
      {"rsqrt", OF(1 / std::sqrt(x[0]))}, {"cbrt", OF(std::cbrt(x[0]))},
      {"exp", OF(std::exp(x[0]))},        {"exp2", OF(std::exp2(x[0]))},
      {"powf", OF(std::pow(x[0], x[1]))}, {"fpowi", OF(std::pow(x[0], x[1]))}};
  return table;
}

/// Those whose approximations also lose digits near a zero.
const llvm::StringMap<Plain> &otherFunctions() {
  static const llvm::StringMap<Plain> table = {
      {"expm1", OF(std::expm1(x[0]))}, {"log", OF(std::log(x[0]))},
      {"log2", OF(std::log2(x[0]))},   {"log10", OF(std::log10(x[0]))},
      {"log1p", OF(std::log1p(x[0]))}, {"erf", OF(std::erf(x[0]))},
      {"erfc", OF(std::erfc(x[0]))},   {"sin", OF(std::sin(x[0]))},
      {"cos", OF(std::cos(x[0]))},     {"tan", OF(std::tan(x[0]))},
      {"sinh", OF(std::sinh(x[0]))},   {"cosh", OF(std::cosh(x[0]))},
      {"tanh", OF(std::tanh(x[0]))},   {"asin", OF(std::asin(x[0]))},
      {"acos", OF(std::acos(x[0]))},   {"atan", OF(std::atan(x[0]))},
      {"asinh", OF(std::asinh(x[0]))}, {"acosh", OF(std::acosh(x[0]))},
      {"atanh", OF(std::atanh(x[0]))}, {"atan2", OF(std::atan2(x[0], x[1]))}};
  return table;
}

#undef OF
#define OF(expression) [](const APInt &a, const APInt &b) -> APInt { return expression; }

/// A kernel divides by 1 where it would by 0.
APInt nonzero(const APInt &divisor) { return divisor.isZero() ? divisor + 1 : divisor; }

using IntegerFunction = APInt (*)(const APInt &, const APInt &);
const llvm::StringMap<IntegerFunction> &integerFunctions() {
  using llvm::APIntOps::RoundingSDiv, llvm::APIntOps::RoundingUDiv;
  static const llvm::StringMap<IntegerFunction> table = {
      {"addi", OF(a + b)},
      {"subi", OF(a - b)},
      {"muli", OF((a * b))},
      {"divsi", OF(a.sdiv(nonzero(b)))},
      {"divui", OF(a.udiv(nonzero(b)))},
      {"remsi", OF(a.srem(nonzero(b)))},
      {"remui", OF(a.urem(nonzero(b)))},
      {"floordivsi", OF(RoundingSDiv(a, nonzero(b), APInt::Rounding::DOWN))},
      {"ceildivsi", OF(RoundingSDiv(a, nonzero(b), APInt::Rounding::UP))},
      {"ceildivui", OF(RoundingUDiv(a, nonzero(b), APInt::Rounding::UP))},
      {"andi", OF((a & b))},
      {"ori", OF(a | b)},
      {"xori", OF(a ^ b)},
      {"shli", OF(a.shl(b))},
      {"shrsi", OF(a.ashr(b))},
      {"shrui", OF(a.lshr(b))},
      {"maxsi", OF(a.sgt(b) ? a : b)},
      {"minsi", OF(a.slt(b) ? a : b)},
      {"maxui", OF(a.ugt(b) ? a : b)},
      {"minui", OF(a.ult(b) ? a : b)},
      {"absi", OF(a.abs())},
      {"ctlz", OF(APInt(a.getBitWidth(), a.countl_zero()))},
      {"cttz", OF(APInt(a.getBitWidth(), a.countr_zero()))},
      {"ctpop", OF(APInt(a.getBitWidth(), a.popcount()))}};
  return table;
}

#undef OF

APInt toInteger(Number value, unsigned width) {
  return APInt(64, std::abs(value) <= 0x1p63L ? uint64_t(__int128_t(value)) : 0).trunc(width);
}

APFloat toFloat(Number value, const llvm::fltSemantics &semantics) {
  APFloat number{double(value)};
  bool inexact = false;
  number.convert(semantics, APFloat::rmNearestTiesToEven, &inexact);
  return number;
}

unsigned widthOf(Value value) {
  const Type type = getElementTypeOrSelf(value);
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

/// For the ops whose meaning depends on an attribute or on a width. Null if there is none.
Function typedFunction(Operation &op) {
  const llvm::fltSemantics *to = semanticsOf(op.getResult(0).getType());
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    const Attribute value = constant.getValue();
    const Number number = to ? Number(cast<FloatAttr>(value).getValueAsDouble())
                             : toNumber(cast<IntegerAttr>(value).getValue(), nullptr);
    return [=](const Number *) { return number; };
  }
  const llvm::fltSemantics *from = semanticsOf(op.getOperand(0).getType());
  const unsigned width = widthOf(op.getOperand(0)), resultWidth = widthOf(op.getResult(0));
  if (op.getName().stripDialect() == "isnormal")
    return [=](const Number *x) {
      const APFloat number = toFloat(x[0], *from);
      return -Number(number.isNormal());
    };
  if (isa<arith::IndexCastUIOp>(op))
    return [=](const Number *x) {
      return toNumber(toInteger(x[0], width).zextOrTrunc(resultWidth), nullptr);
    };
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return [how = compare.getPredicate()](const Number *x) {
      return -Number(arith::applyCmpPredicate(how, APFloat(double(x[0])), APFloat(double(x[1]))));
    };
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return [=, how = compare.getPredicate()](const Number *x) {
      return -Number(arith::applyCmpPredicate(how, toInteger(x[0], width), toInteger(x[1], width)));
    };
  if (isa<arith::ExtUIOp, arith::UIToFPOp>(op))
    return [=](const Number *x) { return Number(toInteger(x[0], width).getZExtValue()); };
  if (isa<arith::TruncIOp, arith::IndexCastOp, arith::FPToSIOp, arith::FPToUIOp>(op))
    return [=](const Number *x) { return toNumber(toInteger(x[0], resultWidth), nullptr); };
  if (isa<arith::BitcastOp>(op))
    return [=](const Number *x) {
      return toNumber(from ? toFloat(x[0], *from).bitcastToAPInt() : toInteger(x[0], width), to);
    };
  if (const IntegerFunction function = integerFunctions().lookup(op.getName().stripDialect()))
    return [=](const Number *x) {
      return toNumber(function(toInteger(x[0], width), toInteger(x[1], width)), nullptr);
    };
  return nullptr;
}

Step findStep(Operation &op) {
  const StringRef name = op.getName().stripDialect();
  if (const Plain function = exactFunctions().lookup(name))
    return {function};
  if (const Plain function = powerFunctions().lookup(name))
    return {function, 0x1p-18};
  if (const Plain function = otherFunctions().lookup(name))
    return {function, 0x1p-18, 0x1p-20};
  return {typedFunction(op)};
}

} // namespace

const llvm::fltSemantics *gg::trial::semanticsOf(Type type) {
  auto number = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  return number ? &number.getFloatSemantics() : nullptr;
}

Number gg::trial::toNumber(const APInt &bits, const llvm::fltSemantics *semantics) {
  return semantics ? Number(APFloat(*semantics, bits).convertToDouble())
                   : Number(bits.getSExtValue());
}

Number gg::trial::zeroOf(Type type) {
  return isa<Float8E8M0FNUType>(getElementTypeOrSelf(type)) ? 0x1p-127L : 0;
}

Step gg::trial::stepFor(Operation &op) {
  if (!llvm::is_contained({"arith", "math"}, op.getName().getDialectNamespace()) ||
      op.getNumResults() != 1)
    return {};
  Step step = findStep(op);
  step.semantics = semanticsOf(op.getResult(0).getType());
  step.jumps = !step.semantics || llvm::is_contained({"floor", "ceil", "trunc", "round",
                                                      "roundeven", "copysign", "remf"},
                                                     op.getName().stripDialect());
  // A product may go into a sum unrounded.
  if (isa<arith::MulFOp>(op)) {
    step.relativeError = 0x1p-23;
    step.exactIfHeld = true;
  }
  return step;
}
