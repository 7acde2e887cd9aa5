//===- Shapes.cpp - The sizes of results, from those of operands ----------===//

#include "gg/Dialect/GroupedMM/Shapes.h"

#include "Interfaces.h"
#include "gg/Dialect/GroupedMM/RowOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

constexpr int64_t kDynamic = ShapedType::kDynamic;

} // namespace

int64_t Length::from(int64_t size) const {
  return ShapedType::isDynamic(size) || size > kMaxExtent
             ? kDynamic
             : llvm::divideCeilSigned(size * times, over);
}

OpFoldResult Length::build(OpBuilder &b, Location at) const {
  if (ShapedType::isStatic(known))
    return b.getIndexAttr(known);
  if (!tensor)
    return nullptr;
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, at, value);
  };
  Value size = b.createOrFold<tensor::DimOp>(at, tensor, dim);
  if (times != 1)
    size = b.createOrFold<arith::MulIOp>(at, size, number(times));
  if (over != 1)
    size = b.createOrFold<arith::DivUIOp>(
        at, b.createOrFold<arith::AddIOp>(at, size, number(over - 1)), number(over));
  return size;
}

Length grouped_mm::measure(MatmulOp op, char symbol) {
  if (const int64_t known = op.getExtents()[symbol]; ShapedType::isStatic(known))
    return {known, {}};
  for (const Buffer &input : Fusion(op).inputs())
    if (const size_t dim = input.symbols.find(symbol);
        // An epilogue's inputs may stand after the matmul.
        dim != StringRef::npos && input.blocks[dim] == 1 &&
        !StringRef(input.name).starts_with("input"))
      return Length::of(input.value, int64_t(dim));
  return {};
}

static Length measureProduct(MatmulOp op, int64_t dim) {
  return measure(op, op.getNamedTensors().back().symbols[dim]);
}

static Length measureRows(OpResult result, int64_t dim) {
  const SmallVector<Buffer> buffers = getRowBuffers(result.getOwner());
  const ArrayRef<Buffer> inputs = ArrayRef(buffers).take_front(result.getOwner()->getNumOperands());
  const Buffer &own = buffers[inputs.size() + result.getResultNumber()];
  for (const Buffer &input : inputs)
    if (const size_t at = input.symbols.find(own.symbols[dim]); at != StringRef::npos)
      return input.blocks[at] == own.blocks[dim]
                 ? Length::of(input.value, int64_t(at))
                 : Length{kDynamic, input.value, int64_t(at), input.blocks[at], own.blocks[dim]};
  return {};
}

Length grouped_mm::measure(OpResult result, int64_t dim) {
  if (auto type = cast<ShapedType>(result.getType()); !type.isDynamicDim(dim))
    return {type.getDimSize(dim), {}};
  if (isRowOp(result.getOwner()))
    return measureRows(result, dim);
  return TypeSwitch<Operation *, Length>(result.getOwner())
      .Case([&](MatmulOp op) { return measureProduct(op, dim); })
      // Where columns are paired or summed, their number is static.
      .Case([&](EpilogueOp op) { return measureProduct(op.getMatmul(), dim); })
      .Case([&](DequantizeOp op) { return Length::of(op.getData(), dim); })
      .Case([&](GatherOp op) {
        return dim == int64_t(op.getDim()) ? Length::of(op.getRows(), 0)
                                           : Length::of(op.getSource(), dim);
      })
      .Case([&](ScatterOp op) { return Length::of(op.getInto(), dim); })
      .Case([&](MoeOp op) {
        if (op.getSorted())
          return Length::of(op.getX(), dim);
        const bool ofTokens = result == op.getResult() || result == op.getKept()[3];
        return Length{kDynamic, op.getIds(), 0, ofTokens ? 1 : op.getIds().getType().getDimSize(1)};
      })
      .Case([&](MoeBackwardOp op) { return Length::of(op.getGradient(), dim); })
      .Default(Length());
}

namespace {

/// `steps` bounds the search, which in a graph region could go round in circles.
int64_t findSize(Value tensor, int64_t dim, int steps) {
  auto type = cast<ShapedType>(tensor.getType());
  if (type.hasRank() && (dim >= type.getRank() || !type.isDynamicDim(dim)))
    return dim < type.getRank() ? type.getDimSize(dim) : kDynamic;
  Operation *op = tensor.getDefiningOp();
  if (!op || steps == 0)
    return kDynamic;
  if (isa<tensor::CastOp>(op))
    return findSize(op->getOperand(0), dim, steps - 1);
  const Length length = measure(cast<OpResult>(tensor), dim);
  return length.tensor ? length.from(findSize(length.tensor, length.dim, steps - 1)) : length.known;
}

template <typename Op>
struct Reification : ReifyRankedShapedTypeOpInterface::ExternalModel<Reification<Op>, Op> {
  LogicalResult reifyResultShapes(Operation *op, OpBuilder &b,
                                  ReifiedRankedShapedTypeDims &shapes) const {
    for (const OpResult result : op->getResults()) {
      const FailureOr<SmallVector<Value>> sizes = buildDynamicSizes(b, result);
      if (failed(sizes))
        return failure();
      shapes.push_back(getMixedValues(cast<ShapedType>(result.getType()).getShape(), *sizes, b));
    }
    return success();
  }
};

template <typename... Ops>
void attachReification(MLIRContext &context) {
  (Ops::template attachInterface<Reification<Ops>>(context), ...);
}

} // namespace

OpFoldResult grouped_mm::buildExtent(OpBuilder &b, MatmulOp op, char symbol) {
  return measure(op, symbol).build(b, op.getLoc());
}

FailureOr<SmallVector<Value>> grouped_mm::buildDynamicSizes(OpBuilder &b, OpResult result) {
  SmallVector<Length> lengths;
  for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(result.getType()).getShape()))
    if (ShapedType::isDynamic(size))
      lengths.push_back(measure(result, int64_t(dim)));
  if (llvm::any_of(lengths, [](const Length &one) { return !one.tensor && one.known == kDynamic; }))
    return failure();
  const Location at = result.getLoc();
  return llvm::map_to_vector(lengths, [&](const Length &length) {
    return getValueOrCreateConstantIndexOp(b, at, length.build(b, at));
  });
}

int64_t grouped_mm::findStaticSize(Value tensor, int64_t dim) {
  constexpr int kMaxSteps = 64;
  return findSize(tensor, dim, kMaxSteps);
}

void grouped_mm::attachShapeInterfaces(MLIRContext &context) {
  attachReification<AmaxOp, CombineOp, DequantizeOp, EpilogueOp, GatherOp, HistogramOp, MatmulOp,
                    MoeBackwardOp, MoeOp, QuantizeOp, RouteOp, ScatterOp, SumRowsOp>(context);
}
