//===- Upstream.cpp - The reference of arith, math, linalg and tensor -----===//

#include "Reference.h"
#include "Scalars.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gg::trial;

namespace {

Bound elementOf(Reference &reference, Value operand, At at) {
  return isa<TensorType>(operand.getType()) ? reference[operand](at) : reference.scalar(operand);
}

Position valuesOf(Reference &reference, ArrayRef<OpFoldResult> indices) {
  return llvm::map_to_vector<4>(indices, [&](OpFoldResult index) {
    auto value = dyn_cast<Value>(index);
    return value ? int64_t(reference.scalar(value).centre) : *getConstantIntValue(index);
  });
}

bool isWithin(At at, At shape) {
  return std::equal(at.begin(), at.end(), shape.begin(),
                    [](int64_t index, int64_t size) { return 0 <= index && index < size; });
}

Bound yieldAt(Reference &reference, Region &region, At at) {
  const auto indices = llvm::map_to_vector(at, [](int64_t index) { return Bound::exactly(index); });
  return reference.run(region.front(), indices).front();
}

/// The elements of `source` in another order.
Formula rearrange(Node &source, const std::function<Position(At)> &locate) {
  return {[&source, locate](At at) {
            const Position from = locate(at);
            return isWithin(from, source.shape) ? source(from) : Bound::unknown();
          },
          false,
          [&source, locate](At at) {
            const Position from = locate(at);
            return isWithin(from, source.shape) && source.isFixed(from);
          }};
}

Formula describe(arith::ConstantOp op) {
  const auto type = cast<ShapedType>(op.getType());
  const llvm::fltSemantics *semantics = semanticsOf(type);
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue())) {
    const unsigned bits = type.getElementType().isIndex() ? 64 : type.getElementTypeBitWidth();
    const size_t bytes = llvm::divideCeil(bits, 8);
    if (bytes > 8 || resource.getData().size() != bytes * type.getNumElements())
      return {};
    return {[=, data = resource.getData()](At at) {
      uint64_t word = 0;
      std::memcpy(&word, data.data() + flatten(at, type.getShape()) * bytes, bytes);
      return Bound::exactly(toNumber(APInt(64, word).trunc(bits), semantics));
    }};
  }
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(op.getValue());
  if (!dense)
    return {};
  return {[=](At at) {
    const int64_t number = flatten(at, type.getShape());
    return Bound::exactly(semantics ? dense.getValues<APFloat>()[number].convertToDouble()
                                    : toNumber(dense.getValues<APInt>()[number], nullptr));
  }};
}

int64_t evaluate(AffineExpr index, At loops) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return loops[loop.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return constant.getValue();
  auto binary = cast<AffineBinaryOpExpr>(index);
  const int64_t a = evaluate(binary.getLHS(), loops), b = evaluate(binary.getRHS(), loops);
  switch (index.getKind()) {
  case AffineExprKind::Add:
    return a + b;
  case AffineExprKind::Mul:
    return a * b;
  case AffineExprKind::Mod:
    return b > 0 ? llvm::mod(a, b) : 0;
  case AffineExprKind::CeilDiv:
    return b > 0 ? llvm::divideCeilSigned(a, b) : 0;
  default:
    return b > 0 ? llvm::divideFloorSigned(a, b) : 0;
  }
}

/// Each element runs the iterations that write it, in order.
Formula describe(Reference &reference, linalg::LinalgOp op, OpResult result) {
  const SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  const AffineMap own = op.getIndexingMapMatchingResult(result);
  if (!own.isProjectedPermutation())
    return {};
  Position extents(op.getNumLoops());
  for (auto [operand, map] : llvm::zip(op->getOperands(), maps))
    for (auto [dim, index] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        extents[loop.getPosition()] = reference[operand].shape[dim];

  auto element = [&reference, op, result, maps, own, extents](At at) mutable {
    Box iterations = Box::whole(extents);
    for (auto [dim, index] : llvm::enumerate(at)) {
      iterations.first[own.getDimPosition(dim)] = index;
      iterations.end[own.getDimPosition(dim)] = index + 1;
    }
    const size_t inputs = op.getNumDpsInputs();
    SmallVector<Bound> arguments(op->getNumOperands());
    bool first = true;
    iterations.forEach([&](At loops) {
      for (const size_t operand : llvm::seq(std::exchange(first, false) ? maps.size() : inputs)) {
        if (!op.payloadUsesValueFromOperand(&op->getOpOperand(operand)))
          continue;
        const auto from = llvm::map_to_vector(
            maps[operand].getResults(), [&](AffineExpr index) { return evaluate(index, loops); });
        const Value source = op->getOperand(operand);
        arguments[operand] = from.empty() || isWithin(from, reference[source].shape)
                                 ? elementOf(reference, source, from)
                                 : Bound::unknown();
      }
      llvm::copy(reference.run(*op.getBlock(), arguments, loops), arguments.begin() + inputs);
    });
    const size_t init = inputs + result.getResultNumber();
    return first ? reference[op->getOperand(init)](at) : arguments[init];
  };
  return {element, true};
}

/// Each step is rounded to the element type.
Formula describe(Reference &reference, linalg::SoftmaxOp op) {
  const llvm::fltSemantics *type = semanticsOf(op.getInput().getType());
  const Step larger = {[](const Number *x) { return std::fmax(x[0], x[1]); }};
  const Step subtract = {[](const Number *x) { return x[0] - x[1]; }, 0, 0, type};
  const Step add = {[](const Number *x) { return x[0] + x[1]; }, 0, 0, type};
  const Step exp = {[](const Number *x) { return std::exp(x[0]); }, 0x1p-18, 0, type};
  const Step divide = {[](const Number *x) { return x[0] / x[1]; }, 0x1p-18, 0, type};
  auto element = [=, &reference, &input = reference[op.getInput()], dim = op.getDimension(),
                  lines = std::map<Position, std::pair<Bound, Bound>>()](At at) mutable {
    Box line = {Position(at), llvm::map_to_vector<4>(at, [](int64_t index) { return index + 1; })};
    line.first[dim] = 0;
    line.end[dim] = input.shape[dim];
    const auto [entry, fresh] = lines.try_emplace(line.first, input(at), Bound());
    Bound &largest = entry->second.first, &sum = entry->second.second;
    auto power = [&](At own) {
      reference.work += 4 * Reference::kStepCost;
      return exp(subtract({input(own), largest}));
    };
    if (fresh) {
      line.forEach([&](At own) { largest = larger({largest, input(own)}); });
      line.forEach([&](At own) { sum = add({sum, power(own)}); });
    }
    return divide({power(at), sum});
  };
  return {element, true};
}

Formula describe(Reference &reference, tensor::ExtractSliceOp op) {
  return rearrange(reference[op.getSource()], [offsets = valuesOf(reference, op.getMixedOffsets()),
                                               strides = valuesOf(reference, op.getMixedStrides()),
                                               dropped = op.getDroppedDims()](At at) {
    Position from = offsets;
    for (const size_t dim : llvm::seq(from.size()))
      from[dim] += dropped[dim] ? 0 : at.consume_front() * strides[dim];
    return from;
  });
}

Formula describe(Reference &reference, tensor::InsertSliceOp op) {
  return {[&source = reference[op.getSource()], &old = reference[op.getDest()],
           offsets = valuesOf(reference, op.getMixedOffsets()),
           sizes = valuesOf(reference, op.getMixedSizes()),
           strides = valuesOf(reference, op.getMixedStrides()),
           dropped = op.getDroppedDims()](At at) {
    Position from;
    for (const size_t dim : llvm::seq(at.size())) {
      const int64_t distance = at[dim] - offsets[dim];
      const int64_t step = strides[dim] == 0 ? 0 : distance / strides[dim];
      if (step * strides[dim] != distance || step < 0 || step >= sizes[dim])
        return old(at);
      if (!dropped[dim])
        from.push_back(step);
    }
    return source(from);
  }};
}

Formula describe(Reference &reference, tensor::InsertOp op) {
  return {[&old = reference[op.getDest()], value = reference.scalar(op.getScalar()),
           place = valuesOf(reference, getAsOpFoldResult(op.getIndices()))](At at) {
    return at == At(place) ? value : old(at);
  }};
}

Formula describe(Reference &reference, tensor::PadOp op) {
  return {[&reference, &region = op.getRegion(), &source = reference[op.getSource()],
           low = valuesOf(reference, op.getMixedLowPad())](At at) {
    Position from(at);
    for (auto [index, before] : llvm::zip(from, low))
      index -= before;
    return isWithin(from, source.shape) ? source(from) : yieldAt(reference, region, at);
  }};
}

Formula describe(Reference &reference, tensor::ConcatOp op) {
  return {[&reference, inputs = op.getInputs(), dim = op.getDim()](At at) {
    Position from(at);
    auto input = inputs.begin();
    for (; from[dim] >= reference[*input].shape[dim]; ++input)
      from[dim] -= reference[*input].shape[dim];
    return reference[*input](from);
  }};
}

Formula describeElementwise(Reference &reference, Operation *op) {
  const Step step = op->hasTrait<OpTrait::Elementwise>() ? stepFor(*op) : Step();
  if (!step.apply)
    return {};
  auto element = [&reference, op, step](At at) {
    reference.work += Reference::kStepCost;
    return step(llvm::map_to_vector<3>(
        op->getOperands(), [&](Value operand) { return elementOf(reference, operand, at); }));
  };
  return {element, true};
}

} // namespace

Formula gg::trial::describeUpstream(Reference &reference, OpResult result) {
  const Position shape = reference.shapes.lookup(result);
  return TypeSwitch<Operation *, Formula>(result.getOwner())
      .Case([&](arith::ConstantOp op) { return describe(op); })
      .Case([&](linalg::TransposeOp op) {
        return rearrange(reference[op.getInput()], [order = op.getPermutation()](At at) {
          Position from(at.size());
          for (auto [index, dim] : llvm::zip(at, order))
            from[dim] = index;
          return from;
        });
      })
      .Case([&](linalg::LinalgOp op) { return describe(reference, op, result); })
      .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
          [&](Operation *op) {
            Node &source = reference[op->getOperand(0)];
            return rearrange(source, [&source, shape](At at) {
              return unflatten(flatten(at, shape), source.shape);
            });
          })
      .Case<linalg::SoftmaxOp, tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::InsertOp,
            tensor::PadOp, tensor::ConcatOp>([&](auto op) { return describe(reference, op); })
      .Case([](tensor::EmptyOp) -> Formula { return {[](At) { return Bound::unknown(); }}; })
      .Case([&](tensor::SplatOp op) -> Formula {
        return {[value = reference.scalar(op.getInput())](At) { return value; }};
      })
      .Case([&](tensor::FromElementsOp op) -> Formula {
        return {[&reference, elements = op.getElements(), shape](At at) {
          return reference.scalar(elements[flatten(at, shape)]);
        }};
      })
      .Case([&](tensor::GenerateOp op) -> Formula {
        return {[&reference, &body = op.getBody()](At at) { return yieldAt(reference, body, at); },
                true};
      })
      .Default([&](Operation *op) { return describeElementwise(reference, op); });
}
