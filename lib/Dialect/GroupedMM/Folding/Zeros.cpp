//===- Zeros.cpp - Whether an epilogue may stand for plain ops ------------===//

#include "Zeros.h"

#include "gg/Dialect/GroupedMM/Fusion.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/OwningOpRef.h"

using namespace mlir;
using namespace gg;

namespace {

Attribute convert(Attribute value, Type type) {
  auto number = dyn_cast_if_present<FloatAttr>(value);
  return number ? FloatAttr::get(type, number.getValueAsDouble()) : value;
}

/// Null unless the op's folder knows its result.
Attribute evaluate(Operation &op, DenseMap<Value, Attribute> &known) {
  SmallVector<Attribute> operands =
      llvm::map_to_vector(op.getOperands(), [&](Value value) { return known.lookup(value); });
  if (llvm::is_contained(operands, nullptr))
    return nullptr;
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
