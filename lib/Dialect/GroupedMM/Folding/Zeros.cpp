//===- Zeros.cpp - Whether an epilogue may stand for plain ops ------------===//

#include "Zeros.h"

#include "gg/Dialect/GroupedMM/Fusion.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace gg;

namespace {

Attribute convert(Attribute value, Type type) {
  auto number = dyn_cast_if_present<FloatAttr>(value);
  return number ? FloatAttr::get(type, number.getValueAsDouble()) : value;
}

/// For the ops that upstream does not fold, or only where nothing is rounded. Else null.
Attribute evaluateInDouble(Operation &op, ArrayRef<Attribute> operands) {
  auto at = [&](size_t index) { return cast<FloatAttr>(operands[index]).getValueAsDouble(); };
  const std::optional<double> result =
      TypeSwitch<Operation *, std::optional<double>>(&op)
          .Case([&](arith::TruncFOp) { return at(0); })
          .Case([&](math::FPowIOp) {
            return std::pow(at(0), cast<IntegerAttr>(operands[1]).getValue().signedRoundToDouble());
          })
          .Case([&](math::FmaOp) { return std::fma(at(0), at(1), at(2)); })
          .Case([&](math::RsqrtOp) { return 1 / std::sqrt(at(0)); })
          .Case([&](math::CbrtOp) { return std::cbrt(at(0)); })
          .Case([&](math::ClampFOp) { return std::min(std::max(at(0), at(1)), at(2)); })
          .Default(std::nullopt);
  return result ? FloatAttr::get(op.getResult(0).getType(), *result) : Attribute();
}

/// Null unless its result is known.
Attribute evaluate(Operation &op, DenseMap<Value, Attribute> &known) {
  SmallVector<Attribute> operands =
      llvm::map_to_vector(op.getOperands(), [&](Value value) { return known.lookup(value); });
  if (llvm::is_contained(operands, nullptr))
    return nullptr;
  if (const Attribute result = evaluateInDouble(op, operands))
    return result;
  // The folders of math take nothing narrower than f32.
  const Type type = op.getResult(0).getType();
  const bool widened =
      op.getName().getDialectNamespace() == "math" && isa<BFloat16Type, Float16Type>(type);
  // A folder may change its op.
  const OwningOpRef<Operation *> copy = op.clone();
  if (widened) {
    const Type wide = Float32Type::get(op.getContext());
    for (Attribute &operand : operands)
      operand = convert(operand, wide);
    copy.get()->getResult(0).setType(wide);
  }
  SmallVector<OpFoldResult, 1> results;
  if (failed(copy.get()->fold(operands, results)) || results.empty())
    return nullptr;
  if (auto value = dyn_cast<Value>(results[0]))
    return known.lookup(value);
  const auto result = cast<Attribute>(results[0]);
  if (!isa<FloatAttr, IntegerAttr>(result))
    return nullptr;
  return widened ? convert(result, type) : result;
}

} // namespace

bool grouped_mm::mayPromiseZeros(MatmulOp op) {
  const std::optional<SmallVector<int64_t>> values = getConstantValues(op);
  const int64_t extent = op.getRaggedExtent();
  if (op.getForm() == Form::Batched)
    return op.getCounts() && !(values && llvm::count(*values, extent) == int64_t(values->size()));
  if (op.getForm() == Form::RaggedK)
    return !values || llvm::is_contained(*values, 0) ||
           std::adjacent_find(values->begin(), values->end()) != values->end();
  return op.getTail() == Tail::Zero && !(values && llvm::is_contained(*values, extent));
}

bool grouped_mm::keepsZeros(EpilogueOp op) {
  Block &body = *op.getBody();
  DenseMap<Value, Attribute> known;
  for (const Value product : body.getArguments().take_front(countValues(op.getInputPart(0))))
    known[product] = FloatAttr::get(product.getType(), 0);
  for (Operation &step : body.without_terminator()) {
    const Attribute value = evaluate(step, known);
    known[step.getResult(0)] = value;
  }
  return llvm::all_of(body.back().getOperands(), [&](Value value) {
    return known.lookup(value) && matchPattern(known.lookup(value), m_PosZeroFloat());
  });
}
