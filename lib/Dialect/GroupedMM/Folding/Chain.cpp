//===- Chain.cpp - The elementwise ops that follow a matmul ---------------===//

#include "Chain.h"

#include "gg/Dialect/GroupedMM/Fusion.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// Each shorter chain may be tried too, which takes quadratic time.
constexpr size_t kMaxOps = 128;

/// The tensors that the matmul reads, and their dimensions, that are as long as one of its
/// result's.
SmallVector<std::pair<Value, int64_t>> findWitnesses(MatmulOp matmul, size_t dim) {
  const char symbol = matmul.getNamedTensors().back().symbols[dim];
  SmallVector<std::pair<Value, int64_t>> found;
  for (const Buffer &buffer : Fusion(matmul).inputs())
    if (const size_t at = buffer.symbols.find(symbol);
        at != StringRef::npos && buffer.blocks[at] == 1)
      found.emplace_back(buffer.value, at);
  return found;
}

int64_t extentOf(MatmulOp matmul, size_t dim) {
  return matmul.getExtents()[matmul.getNamedTensors().back().symbols[dim]];
}

} // namespace

linalg::LinalgOp gg::grouped_mm::asElementwise(Operation *op) {
  auto structured = dyn_cast_if_present<linalg::LinalgOp>(op);
  if (!structured || !structured.hasPureTensorSemantics() || op->getNumResults() == 0 ||
      !structured.isAllParallelLoops())
    return nullptr;
  for (OpOperand &operand : op->getOpOperands()) {
    const AffineMap map = structured.getMatchingIndexingMap(&operand);
    if (structured.isDpsInit(&operand) ? !map.isIdentity() : !map.isProjectedPermutation())
      return nullptr;
  }
  const bool plain = llvm::all_of(structured.getBlock()->without_terminator(),
                                  [](Operation &step) { return step.getNumRegions() == 0; });
  return plain ? structured : nullptr;
}

Chain::Chain(MatmulOp matmul) : matmul(matmul) {
  halved[matmul] = false;
  auto usesChain = [&](Operation *op) {
    return llvm::any_of(op->getOpOperands(),
                        [&](OpOperand &use) { return contains(use.get()) && escapesThrough(use); });
  };
  for (Operation *op = matmul->getNextNode(); op && ops.size() < kMaxOps; op = op->getNextNode()) {
    const WalkResult inside = op->walk(
        [&](Operation *nested) { return WalkResult(failure(nested != op && usesChain(nested))); });
    if (inside.wasInterrupted())
      return;
    if (!usesChain(op))
      continue;
    if (!addSlice(op) && !addElementwise(op))
      return;
    ops.insert(op);
  }
}

void Chain::dropLast() {
  Operation *op = ops.pop_back_val();
  slices.erase(op);
  for (unsigned result = 0; result < op->getNumResults(); ++result)
    halved.pop_back();
}

bool Chain::measures(Operation *op) {
  auto dim = dyn_cast<tensor::DimOp>(op);
  const int64_t index = dim ? dim.getConstantIndex().value_or(-1) : -1;
  return index >= 0 && dim.getSource().getType().hasRank() &&
         index < dim.getSource().getType().getRank();
}

bool Chain::isExtent(OpFoldResult size, size_t dim) const {
  if (const std::optional<int64_t> known = getConstantIntValue(size))
    return *known == extentOf(matmul, dim);
  auto measure = cast<Value>(size).getDefiningOp<tensor::DimOp>();
  if (!measure || !measures(measure))
    return false;
  const std::pair<Value, int64_t> measured(measure.getSource(), *measure.getConstantIndex());
  return contains(measured.first) ? measured.second == int64_t(dim)
                                  : llvm::is_contained(findWitnesses(matmul, dim), measured);
}

bool Chain::addSlice(Operation *op) {
  auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
  const size_t last = matmul.getType().getRank() - 1;
  const int64_t columns = extentOf(matmul, last);
  if (!slice || halved.lookup(slice.getSource()) || ShapedType::isDynamic(columns) ||
      slice.getType().getRank() != matmul.getType().getRank())
    return false;
  const SmallVector<OpFoldResult> offsets = slice.getMixedOffsets(), sizes = slice.getMixedSizes(),
                                  strides = slice.getMixedStrides();
  for (size_t dim = 0; dim < last; ++dim)
    if (!isZeroInteger(offsets[dim]) || !isOneInteger(strides[dim]) || !isExtent(sizes[dim], dim))
      return false;
  const bool adjacent = isOneInteger(strides[last]);
  const Part part = adjacent ? Part::Concatenated : Part::Interleaved;
  const bool second = isConstantIntValue(offsets[last], adjacent ? columns / 2 : 1);
  if (!isConstantIntValue(sizes[last], columns / 2) || !(second || isZeroInteger(offsets[last])) ||
      !(adjacent || isConstantIntValue(strides[last], 2)) || (!slices.empty() && part != slicing))
    return false;
  slicing = part;
  slices[op] = int(second);
  halved[slice] = true;
  return true;
}

bool Chain::addElementwise(Operation *op) {
  linalg::LinalgOp structured = asElementwise(op);
  if (!structured)
    return false;
  SmallVector<bool> widths;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!contains(operand.get()))
      continue;
    if (!structured.getMatchingIndexingMap(&operand).isIdentity())
      return false;
    widths.push_back(halved.lookup(operand.get()));
  }
  if (!llvm::all_equal(widths))
    return false;
  for (const Value result : op->getResults())
    halved[result] = widths.front();
  return true;
}

bool Chain::escapesThrough(OpOperand &use) const {
  Operation *user = use.getOwner();
  return !ops.contains(user) && !measures(user) &&
         !(isa<EpilogueOp>(user) && use.getOperandNumber() == 0);
}

SmallVector<Value> Chain::results() const {
  return llvm::filter_to_vector(llvm::make_first_range(halved), [&](Value value) {
    return llvm::any_of(value.getUses(), [&](OpOperand &use) { return escapesThrough(use); });
  });
}

Value Chain::sizeOf(OpBuilder &b, Value value, int64_t dim) const {
  const int64_t known = extentOf(matmul, dim);
  if (ShapedType::isDynamic(known)) {
    const auto [tensor, at] = findWitnesses(matmul, dim).front();
    return tensor::DimOp::create(b, value.getLoc(), tensor, at);
  }
  const bool half = halved.lookup(value) && dim + 1 == matmul.getType().getRank();
  return arith::ConstantIndexOp::create(b, value.getLoc(), half ? known / 2 : known);
}
