//===- LoopNest.cpp - What an elementwise kernel reads and writes ---------===//

#include "LoopNest.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

constexpr int kMaxRank = 4;

RankedTensorType typeOf(Value tensor) { return cast<RankedTensorType>(tensor.getType()); }

/// Null where there is none, which promises less than a matmul's default.
LayoutAttr layoutOf(Value tensor) {
  return dyn_cast_or_null<LayoutAttr>(typeOf(tensor).getEncoding());
}

/// In bytes.
unsigned alignmentOf(Value tensor) {
  const LayoutAttr layout = layoutOf(tensor);
  return std::max<unsigned>(layout ? layout.getAlign() : 1, getElementBits(tensor) / 8);
}

/// The tensor that an op of the body reads or measures; null if there is none.
Value findSource(Operation *op) {
  return isa<tensor::ExtractOp, tensor::DimOp>(op) ? op->getOperand(0) : Value();
}

LogicalResult checkConstant(Operation *user, ElementsAttr values) {
  const Type element = values.getElementType();
  if (!element.isIndex() && (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() > 64))
    return user->emitOpError() << "cannot read a constant of " << element << " in a kernel";
  if (isa<DenseIntOrFPElementsAttr>(values))
    return success();
  auto resource = dyn_cast<DenseResourceElementsAttr>(values);
  if (!resource)
    return user->emitOpError("can only read dense constants and resources in a kernel");
  const int64_t bytes =
      element.isIndex() ? 8 : llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
  if (int64_t(resource.getData().size()) != bytes * values.getNumElements())
    return user->emitOpError() << "reads a resource of " << resource.getData().size()
                               << " bytes as " << values.getType();
  return success();
}

LogicalResult checkTensor(Operation *user, Value tensor) {
  if (const ElementsAttr values = getConstant(tensor))
    return checkConstant(user, values);
  const auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || type.getRank() < 1 || type.getRank() > kMaxRank)
    return user->emitOpError() << "needs tensors of rank 1 to 4 in a kernel, not "
                               << tensor.getType();
  const Type element = type.getElementType();
  if (!isNarrow(element) && !isa<BFloat16Type, Float16Type, Float32Type>(element) &&
      !(element.isSignlessInteger() && llvm::is_contained({8, 16, 32, 64}, getElementBits(tensor))))
    return user->emitOpError() << "cannot keep " << element << " in a kernel's memory";
  if (type.getEncoding() && !isa<LayoutAttr>(type.getEncoding()))
    return user->emitOpError() << "takes no encoding but a #grouped_mm.layout, and has " << type;
  if (llvm::any_of(type.getShape(), [](int64_t size) { return size > gg::kMaxExtent; }))
    return user->emitOpError() << "has a dimension longer than " << gg::kMaxExtent << ": " << type;
  return success();
}

LogicalResult checkScalarOp(Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    const auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    if (const int64_t index = dim.getConstantIndex().value_or(-1);
        !type || index < 0 || index >= type.getRank())
      return op->emitOpError("must name one of its tensor's dimensions with a constant");
  }
  if (const Value source = findSource(op))
    return checkTensor(op, source);
  if (isa<arith::ConstantOp>(op) && getConstant(op->getResult(0)))
    return success();
  if (!isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
      !isa<linalg::IndexOp, scf::IfOp, scf::ForOp, scf::YieldOp>(op))
    return op->emitOpError("is not supported in a kernel");
  const bool moves =
      isa<arith::ConstantOp, arith::SelectOp, scf::IfOp, scf::ForOp, scf::YieldOp>(op);
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  for (const Type type : types) {
    if (!type.isIntOrIndexOrFloat())
      return op->emitOpError("on ") << type << " is not supported in a kernel";
    const bool extends =
        isa<arith::ExtFOp, arith::UIToFPOp>(op) && type != op->getResult(0).getType();
    if (isNarrow(type) && !moves && !extends &&
        !(isa<arith::BitcastOp>(op) && type.getIntOrFloatBitWidth() == 8))
      return op->emitOpError("on ") << type << " is not supported in a kernel; "
                                    << (type.isInteger() ? "arith.uitofp" : "arith.extf")
                                    << " reads that type, and grouped_mm.quantize makes it";
  }
  return success();
}

LogicalResult describe(linalg::GenericOp op, LoopNest &nest) {
  if (!op.hasPureTensorSemantics() || op.getNumReductionLoops() != 0 || op.getNumResults() == 0)
    return op.emitOpError("needs tensors, a result and only parallel loops to become a kernel");
  if (op.getNumLoops() < 1 || op.getNumLoops() > kMaxRank)
    return op.emitOpError() << "needs 1 to 4 loops to become a kernel, not " << op.getNumLoops();
  nest.extents.assign(op.getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &operand : op->getOpOperands()) {
    const Access access = {operand.get(), op.getMatchingIndexingMap(&operand),
                           op.getMatchingBlockArgument(&operand)};
    if (!isa<ShapedType>(access.tensor.getType())) {
      nest.scalars.emplace_back(access.element, access.tensor);
      continue;
    }
    if (op.isDpsInit(&operand) && !access.map.isPermutation())
      return op.emitOpError("needs a permutation as the map of each result to become a kernel");
    if (!llvm::all_of(access.map.getResults(), llvm::IsaPred<AffineDimExpr, AffineConstantExpr>))
      return op.emitOpError("needs maps of only loops and constants to become a kernel");
    if (op.isDpsInit(&operand))
      nest.writes.push_back(access);
    if (!op.isDpsInit(&operand) || !access.element.use_empty())
      nest.reads.push_back(access);
  }
  llvm::append_range(nest.steps, llvm::make_pointer_range(op.getBody()->without_terminator()));
  nest.yielded = op.getBody()->getTerminator()->getOperands();
  return success();
}

/// It has no body, so each tensor stands for its own element.
void describe(ScatterOp op, LoopNest &nest) {
  const AffineMap identity = AffineMap::getMultiDimIdentityMap(2, op.getContext());
  nest.extents.assign(2, ShapedType::kDynamic);
  nest.reads = {{op.getValue(), identity, op.getValue()},
                {op.getRows(), identity.getMajorSubMap(1), op.getRows()}};
  nest.writes = {{op.getInto(), identity, Value()}};
  nest.yielded = {op.getValue()};
  nest.row = op.getRows();
}

/// Calls `use` with each dimension of a tensor that is as long as a loop.
void forEachTie(const LoopNest &nest, function_ref<void(Value, size_t dim, unsigned loop)> use) {
  for (const auto *list : {&nest.reads, &nest.writes})
    for (const Access &access : *list)
      for (auto [dim, index] : llvm::enumerate(access.map.getResults()))
        if (auto loop = dyn_cast<AffineDimExpr>(index);
            loop && !(nest.row && list == &nest.writes && dim == 0))
          use(access.tensor, dim, loop.getPosition());
}

/// Threads run in any order, so a tensor that is written can be read only where it is written.
LogicalResult checkWrites(const LoopNest &nest) {
  for (const Access &write : nest.writes) {
    if (!isa<BlockArgument>(write.tensor))
      return nest.op->emitOpError("must write into arguments of its function to become a kernel");
    if (getElementBits(write.tensor) < 8)
      return nest.op->emitOpError("cannot store FP4; grouped_mm.quantize makes it");
    auto shares = [&](const Access &other) { return other.tensor == write.tensor; };
    auto races = [&](const Access &read) {
      return shares(read) && (nest.row || read.map != write.map);
    };
    if (llvm::count_if(nest.writes, shares) > 1 || llvm::any_of(nest.reads, races) ||
        llvm::any_of(write.tensor.getUsers(), llvm::IsaPred<tensor::ExtractOp>))
      return nest.op->emitOpError(
          "writes an argument in place, so it may not also read or write that one elsewhere");
  }
  return success();
}

} // namespace

bool gg::grouped_mm::isNarrow(Type element) {
  return isa<Float8E4M3FNType, Float8E4M3FNUZType, Float8E8M0FNUType, Float4E2M1FNType>(element) ||
         element.isInteger(4);
}

int gg::grouped_mm::getElementBits(Value tensor) {
  const Type element = typeOf(tensor).getElementType();
  return element.isIndex() ? 64 : int(element.getIntOrFloatBitWidth());
}

int gg::grouped_mm::getContiguousDim(Value tensor) {
  const auto rank = int(typeOf(tensor).getRank());
  const LayoutAttr layout = layoutOf(tensor);
  return rank > 1 && layout && layout.getOrder() == Order::ColumnMajor ? rank - 2 : rank - 1;
}

int gg::grouped_mm::getAlignedLength(Value tensor) {
  return int(alignmentOf(tensor)) * 8 / getElementBits(tensor);
}

ElementsAttr gg::grouped_mm::getConstant(Value tensor) {
  ElementsAttr values;
  return isa<RankedTensorType>(tensor.getType()) && matchPattern(tensor, m_Constant(&values))
             ? values
             : nullptr;
}

FailureOr<LoopNest> LoopNest::of(Operation *op) {
  LoopNest nest;
  nest.op = op;
  for (Operation &before : llvm::make_range(op->getBlock()->begin(), op->getIterator()))
    nest.steps.push_back(&before);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    describe(scatter, nest);
  else if (failed(describe(cast<linalg::GenericOp>(op), nest)))
    return failure();

  for (const BlockArgument argument : op->getBlock()->getArguments())
    if (!isa<TensorType>(argument.getType()) && !argument.use_empty())
      return op->emitOpError() << "uses an argument of type " << argument.getType()
                               << ", but a kernel takes only tensors";
  for (const Access &access : llvm::concat<Access>(nest.reads, nest.writes))
    if (failed(checkTensor(op, access.tensor)))
      return failure();
  for (Operation *step : nest.steps)
    if (step->walk<WalkOrder::PreOrder>(
                [](Operation *one) { return WalkResult(checkScalarOp(one)); })
            .wasInterrupted())
      return failure();
  if (failed(checkWrites(nest)))
    return failure();
  forEachTie(nest, [&](Value tensor, size_t dim, unsigned loop) {
    if (!typeOf(tensor).isDynamicDim(dim))
      nest.extents[loop] = typeOf(tensor).getDimSize(dim);
  });
  return nest;
}

std::optional<int> LoopNest::getContiguousLoop(const Access &access) const {
  if (getConstant(access.tensor))
    return std::nullopt;
  const AffineExpr index = access.map.getResult(getContiguousDim(access.tensor));
  const auto loop = dyn_cast<AffineDimExpr>(index);
  if (!loop || extents[loop.getPosition()] == 1 || llvm::count(access.map.getResults(), index) > 1)
    return std::nullopt;
  return int(loop.getPosition());
}

SmallVector<Buffer> LoopNest::getBuffers() const {
  // A tensor that is read with two maps ties two loops to each other.
  DenseMap<std::pair<Value, size_t>, unsigned> loops;
  llvm::IntEqClasses equal(rank());
  forEachTie(*this, [&](Value tensor, size_t dim, unsigned loop) {
    equal.join(loops.try_emplace({tensor, dim}, loop).first->second, loop);
  });

  SmallVector<Buffer> buffers;
  auto add = [&](const Twine &name, Value tensor) -> Buffer & {
    Buffer &buffer = buffers.emplace_back();
    buffer.name = name.str();
    buffer.value = tensor;
    for (const size_t dim : llvm::seq<size_t>(typeOf(tensor).getRank())) {
      const auto tied = loops.find({tensor, dim});
      buffer.symbols += tied == loops.end() ? '_' : char('A' + equal.findLeader(tied->second));
    }
    buffer.columnMajor = getContiguousDim(tensor) + 1 < typeOf(tensor).getRank();
    buffer.align = alignmentOf(tensor);
    return buffer;
  };
  for (const BlockArgument argument : op->getBlock()->getArguments()) {
    const bool written =
        llvm::any_of(writes, [&](const Access &write) { return write.tensor == argument; });
    if (!argument.use_empty() && !written)
      add("input" + Twine(argument.getArgNumber()), argument);
  }
  for (auto [index, write] : llvm::enumerate(writes)) {
    Buffer &buffer = add(index == 0 ? Twine("result") : "result" + Twine(index), write.tensor);
    buffer.into = std::exchange(buffer.value, op->getResult(index));
  }
  return buffers;
}
