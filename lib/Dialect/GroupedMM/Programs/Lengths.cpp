//===- Lengths.cpp - Sizes in terms of a function's arguments -------------===//

#include "Lengths.h"

#include "Views.h"
#include "gg/Dialect/GroupedMM/Shapes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using MaybeSize = std::optional<Size>;

namespace {

MaybeSize fixed(int64_t length) {
  return length < 0 || length > kMaxExtent ? MaybeSize() : Size{-1, 0, length, 1};
}

MaybeSize multiply(MaybeSize length, int64_t factor) {
  if (!length || length->over != 1 || !fixed(factor) || !fixed(length->times * factor))
    return std::nullopt;
  length->times *= factor;
  return length;
}

/// Rounding up.
MaybeSize divide(MaybeSize length, int64_t divisor) {
  if (!length || divisor < 1 || !fixed(divisor) || !fixed(length->over * divisor))
    return std::nullopt;
  length->over *= divisor;
  return length->isStatic() ? fixed(length->of(1)) : length;
}

MaybeSize evaluate(Value index) {
  if (const std::optional<int64_t> constant = getConstantIntValue(index))
    return fixed(*constant);
  Operation *op = index.getDefiningOp();
  if (auto dim = dyn_cast_if_present<tensor::DimOp>(op))
    return dim.getConstantIndex() ? getLength(dim.getSource(), *dim.getConstantIndex())
                                  : MaybeSize();
  if (!op || op->getNumOperands() != 2)
    return std::nullopt;
  const int known = isa<arith::MulIOp>(op) && getConstantIntValue(op->getOperand(0)) ? 0 : 1;
  const int64_t constant = getConstantIntValue(op->getOperand(known)).value_or(-1);
  if (isa<arith::MulIOp>(op))
    return multiply(evaluate(op->getOperand(1 - known)), constant);
  if (isa<arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
    return divide(evaluate(op->getOperand(0)), constant);
  return std::nullopt;
}

MaybeSize resolve(const grouped_mm::Length &length) {
  if (!length.tensor)
    return fixed(length.known);
  const MaybeSize source = getLength(length.tensor, length.dim);
  return divide(length.times == 1 ? source : multiply(source, length.times), length.over);
}

MaybeSize ofResult(OpResult result, int64_t dim) {
  Operation *op = result.getOwner();
  if (const std::optional<Dims> dims = getViewDims(op))
    return (*dims)[dim] < 0 ? fixed(1) : getLength(op->getOperand(0), (*dims)[dim]);
  if (isa_and_present<GroupedMMDialect>(op->getDialect()))
    return resolve(measure(result, dim));
  if (auto empty = dyn_cast<tensor::EmptyOp>(op))
    return evaluate(empty.getDynamicSize(dim));
  auto destined = dyn_cast<DestinationStyleOpInterface>(op);
  return destined ? getLength(destined.getTiedOpOperand(result)->get(), dim) : std::nullopt;
}

} // namespace

MaybeSize grouped_mm::getLength(Value tensor, int64_t dim) {
  const auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || dim < 0 || dim >= type.getRank())
    return std::nullopt;
  if (!type.isDynamicDim(dim))
    return fixed(type.getDimSize(dim));
  auto argument = dyn_cast<BlockArgument>(tensor);
  if (!argument)
    return ofResult(cast<OpResult>(tensor), dim);
  if (!isa<func::FuncOp>(argument.getOwner()->getParentOp()))
    return std::nullopt;
  return Size{int(argument.getArgNumber()), int(dim)};
}

MaybeSize grouped_mm::getExtent(MatmulOp op, char symbol) { return resolve(measure(op, symbol)); }

MaybeSize grouped_mm::countChoices(Value choices) {
  return multiply(getLength(choices, 0), cast<ShapedType>(choices.getType()).getDimSize(1));
}
