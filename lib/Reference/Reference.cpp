//===- Reference.cpp - A function, interpreted as it is written -----------===//

#include "Reference.h"

#include "Scalars.h"
#include "gg/Runtime/Offsets.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gg;
using namespace gg::trial;

Bound Node::operator()(At position) {
  if (!formula.costly)
    return formula.element(position);
  // A prime, so that the elements of a column do not meet.
  constexpr int64_t kMostSlots = 65521;
  if (slots.empty())
    slots.assign(std::min(countElements(shape), kMostSlots), {-1, {}});
  const int64_t number = flatten(position, shape);
  auto &[held, value] = slots[number % slots.size()];
  if (held != number) {
    value = formula.element(position);
    held = number;
  }
  return value;
}

Node &Reference::operator[](Value tensor) {
  if (const auto known = nodes.find(tensor); known != nodes.end())
    return *known->second;
  Formula formula;
  if (auto result = dyn_cast<OpResult>(tensor)) {
    for (const auto describe : {describeProduct, describeRows, describeUpstream})
      if (!formula.element)
        formula = describe(*this, result);
    if (!formula.element) {
      refuse(*result.getOwner());
      formula.element = [](At) { return Bound::unknown(); };
    }
  } else {
    const Tensor *given = arguments[cast<BlockArgument>(tensor).getArgNumber()];
    formula.element = [given](At at) { return Bound::exactly((*given)[at]); };
    // The program does not read it, and no buffer holds its type.
    if (given->elementBits() == 0)
      formula.element = [](At) { return Bound(); };
  }
  Position shape = shapes.lookup(tensor);
  // A constant within a region has no entry, and a static shape.
  if (auto type = dyn_cast<ShapedType>(tensor.getType()); type && shape.empty())
    shape = Position(type.getShape());
  return *(nodes[tensor] = std::make_unique<Node>(std::move(formula), std::move(shape)));
}

Bound Reference::scalar(Value value) {
  if (const auto known = scalars.find(value); known != scalars.end())
    return known->second;
  if (!value.getDefiningOp())
    return (*this)[value]({});
  execute(*value.getDefiningOp(), {});
  return scalars.lookup(value);
}

SmallVector<Bound> Reference::run(Block &block, ArrayRef<Bound> given, At loops) {
  for (auto [argument, value] : llvm::zip(block.getArguments(), given))
    scalars[argument] = value;
  for (Operation &op : block.without_terminator())
    execute(op, loops);
  return llvm::map_to_vector(block.back().getOperands(),
                             [&](Value value) { return scalar(value); });
}

void Reference::execute(Operation &op, At loops) {
  if (op.getNumResults() == 0 || isa<TensorType>(op.getResult(0).getType()))
    return;
  work += kStepCost;
  Bound result = Bound::unknown();
  if (op.getNumRegions() > 0) {
    for (auto [own, value] : llvm::zip(op.getResults(), executeRegions(op, loops)))
      scalars[own] = value;
    return;
  }
  if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    result = Bound::exactly(loops[index.getDim()]);
  } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    const auto which = size_t(scalar(dim.getIndex()).low);
    if (const Position &shape = (*this)[dim.getSource()].shape; which < shape.size())
      result = Bound::exactly(shape[which]);
  } else if (isa<tensor::ExtractOp>(op)) {
    result = extract(op);
  } else {
    const auto operands =
        llvm::map_to_vector<3>(op.getOperands(), [&](Value value) { return scalar(value); });
    const auto [entry, fresh] = steps.try_emplace(&op);
    if (fresh)
      entry->second = stepFor(op);
    if (entry->second.apply)
      result = entry->second(operands);
    else
      refuse(op);
  }
  scalars[op.getResult(0)] = result;
}

SmallVector<Bound> Reference::executeRegions(Operation &op, At loops) {
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    const Bound condition = scalar(branch.getCondition());
    auto take = [&](bool first) {
      return run(first ? *branch.thenBlock() : *branch.elseBlock(), {}, loops);
    };
    SmallVector<Bound> values = take(condition.centre != 0);
    if (!condition.isExact())
      for (auto [value, other] : llvm::zip(values, take(condition.centre == 0)))
        value = either(value, other);
    return values;
  }
  SmallVector<Bound> values(op.getNumResults(), Bound::unknown());
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop)
    return refuse(op), values;
  const Bound first = scalar(loop.getLowerBound()), end = scalar(loop.getUpperBound()),
              step = scalar(loop.getStep());
  if (!first.isExact() || !end.isExact() || !step.isExact() || step.low <= 0)
    return values;
  values = llvm::map_to_vector(loop.getInitArgs(), [&](Value value) { return scalar(value); });
  for (auto index = int64_t(first.low); index < end.low; index += int64_t(step.low)) {
    values.insert(values.begin(), Bound::exactly(index));
    values = run(*loop.getBody(), values, loops);
  }
  return values;
}

/// Out of bounds, a kernel gives bits of zero.
Bound Reference::extract(Operation &op) {
  Node &source = (*this)[op.getOperand(0)];
  Position at;
  for (auto [operand, size] : llvm::zip(op.getOperands().drop_front(), source.shape)) {
    const Bound index = scalar(operand);
    if (!index.isExact())
      return Bound::unknown();
    if (index.low < 0 || index.low >= size)
      return Bound::exactly(zeroOf(op.getResult(0).getType()));
    at.push_back(int64_t(index.low));
  }
  return source(at);
}

std::vector<int64_t> Reference::integers(Value tensor) {
  Node &node = (*this)[tensor];
  std::vector<int64_t> values;
  Box::whole(node.shape).forEach([&](At at) {
    const Bound value = node(at);
    if (!value.isExact())
      fail(invalidArgument(
          "offsets, ids or rows depend on how a kernel rounds; try another --seed"));
    values.push_back(value.isExact() ? int64_t(value.low) : 0);
  });
  return values;
}

const Groups &Reference::groups(Operation *op) {
  if (const auto known = divided.find(op); known != divided.end())
    return known->second;
  const Division division = *Division::of(op);
  const Position &shape = shapes.at(division.tensor);
  const int64_t extent = shape[division.dim];
  Groups groups = {division.batched(), {}};
  if (division.divider) {
    groups.ends = integers(division.divider);
    if (division.holdsSizes)
      grouped_mm::sumSizes(groups.ends);
  } else if (division.constantEnds) {
    groups.ends.assign(division.constantEnds->begin(), division.constantEnds->end());
  } else {
    groups.ends.assign(division.batched() ? shape[0] : 1, extent);
  }
  if (const auto fault = findFault(groups.ends.data(), groups.ends.size(), extent, division.rule,
                                   division.multiple)) {
    if (!isa<grouped_mm::AmaxOp>(op))
      fail({GG_INVALID_OFFSETS, describe(*fault)});
    for (int64_t &end : groups.ends)
      end = failure.failed() ? 0 : std::clamp<int64_t>(end, 0, extent);
  }
  return divided[op] = std::move(groups);
}

void Reference::fail(Status reason) {
  if (!failure.failed())
    failure = std::move(reason);
}

void Reference::refuse(Operation &op) {
  fail(invalidArgument("there is no reference for " + op.getName().getStringRef().str()));
}
