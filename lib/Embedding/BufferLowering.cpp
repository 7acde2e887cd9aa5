//===- BufferLowering.cpp - From ops on tensors to grouped_mm.call --------===//

#include "BufferLowering.h"

#include "gg/Dialect/GroupedMM/Fusion.h"
#include "gg/Dialect/GroupedMM/Shapes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/RegionKindInterface.h"

using namespace mlir;
using namespace gg;
using bufferization::MaterializeInDestinationOp;
using grouped_mm::MatmulOp;

namespace {

/// Whether a call may as well come after this op.
bool touchesNoData(Operation *op) {
  return op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
         !op->hasTrait<OpTrait::IsTerminator>() &&
         llvm::none_of(op->getOperandTypes(), llvm::IsaPred<TensorType>);
}

} // namespace

Value gg::findDestination(Value result) {
  if (!result.hasOneUse() || result.use_begin()->getOperandNumber() != 0)
    return nullptr;
  Operation *user = *result.user_begin();
  if (auto slice = dyn_cast<tensor::InsertSliceOp>(user))
    return slice.getDest();
  auto whole = dyn_cast<MaterializeInDestinationOp>(user);
  if (!whole)
    return nullptr;
  // Without `restrict`, an operand may lie in the same buffer.
  auto buffer = dyn_cast<MemRefType>(whole.getDest().getType());
  return isa<RankedTensorType>(whole.getDest().getType()) ||
                 (buffer && buffer.isStrided() && whole.getRestrict())
             ? whole.getDest()
             : nullptr;
}

LogicalResult gg::verifyConstants(Operation *op) {
  auto matmul = dyn_cast<MatmulOp>(op);
  const auto values = matmul ? grouped_mm::getConstantValues(matmul) : std::nullopt;
  return values ? matmul.verifyValues(*values) : success();
}

/// A value whose size alone is asked for need not exist.
void BufferLowering::resolveSizes(Operation *op) {
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto dim = dyn_cast<tensor::DimOp>(user);
    const std::optional<int64_t> index = dim ? dim.getConstantIndex() : std::nullopt;
    if (!index || *index < 0 || *index >= dim.getSource().getType().getRank())
      continue;
    rewriter.setInsertionPoint(dim);
    const auto sizes = grouped_mm::buildDynamicSizes(rewriter, cast<OpResult>(dim.getSource()));
    if (succeeded(sizes))
      rewriter.replaceOp(
          dim, getValueOrCreateConstantIndexOp(
                   rewriter, dim.getLoc(),
                   getMixedValues(dim.getSource().getType().getShape(), *sizes, rewriter)[*index]));
  }
}

/// The ops that put results in their destinations, if they come next. The call goes before them.
SmallVector<Operation *> BufferLowering::findInsertions(const Unit &unit) {
  SmallVector<Operation *> insertions;
  auto inserts = [&](Operation *op) {
    const auto *result =
        op->getNumOperands() > 0 ? llvm::find(unit.results, op->getOperand(0)) : unit.results.end();
    if (result == unit.results.end() || findInPlaceOperand(result->getOwner()))
      return false;
    const Value destination = findDestination(*result);
    return destination && !llvm::is_contained(unit.results, destination) &&
           (isa<MemRefType>(destination.getType()) ||
            (insertions.empty() && mayOverwrite(*result)));
  };
  Operation *next = unit.ops.back()->getNextNode();
  while (next && touchesNoData(next))
    next = next->getNextNode();
  for (; next && inserts(next); next = next->getNextNode())
    insertions.push_back(next);
  return insertions;
}

/// The part of its destination that the op would write.
FailureOr<Value> BufferLowering::takeOver(Operation *insertion) {
  const Value destination = insertion->getOperand(1);
  if (isa<MemRefType>(destination.getType()))
    return destination;
  FailureOr<Value> whole = getBuffer(destination, /*updated=*/true);
  if (failed(whole))
    return failure();
  rewriter.replaceAllOpUsesWith(insertion, getTensor(insertion->getOpResult(0), *whole));
  auto slice = dyn_cast<tensor::InsertSliceOp>(insertion);
  if (!slice)
    return whole;
  const SmallVector<OpFoldResult> offsets = slice.getMixedOffsets(), sizes = slice.getMixedSizes(),
                                  strides = slice.getMixedStrides();
  const MemRefType type = memref::SubViewOp::inferRankReducedResultType(
      slice.getSourceType().getShape(), cast<MemRefType>(whole->getType()), offsets, sizes,
      strides);
  return memref::SubViewOp::create(rewriter, slice.getLoc(), type, *whole, offsets, sizes, strides)
      .getResult();
}

FailureOr<Value> BufferLowering::findRoom(OpResult result, ArrayRef<Operation *> insertions) {
  if (result.hasOneUse() && llvm::is_contained(insertions, *result.user_begin()))
    return takeOver(*result.user_begin());
  const FailureOr<SmallVector<Value>> sizes = grouped_mm::buildDynamicSizes(rewriter, result);
  if (failed(sizes))
    return result.getOwner()->emitOpError("has a result whose size no operand tells");
  return allocate(result, *sizes);
}

LogicalResult BufferLowering::call(const Unit &unit) {
  const SmallVector<Operation *> insertions = findInsertions(unit);
  rewriter.setInsertionPoint(insertions.empty() ? unit.ops.back() : insertions.front());
  const SmallVector<OpOperand *> inputs = unit.listInputs();
  SmallVector<Value> buffers;
  for (OpOperand *use : inputs) {
    const FailureOr<Value> buffer =
        getBuffer(use->get(), use == findInPlaceOperand(use->getOwner()));
    if (failed(buffer))
      return failure();
    buffers.push_back(*buffer);
  }
  SmallVector<int64_t> writes;
  for (const OpResult result : unit.results) {
    const auto *updated = llvm::find(inputs, findInPlaceOperand(result.getOwner()));
    writes.push_back(updated != inputs.end() ? updated - inputs.begin() : int64_t(buffers.size()));
    if (updated != inputs.end())
      continue;
    const FailureOr<Value> room = findRoom(result, insertions);
    if (failed(room))
      return failure();
    buffers.push_back(*room);
  }
  grouped_mm::CallOp::create(rewriter, unit.main->getLoc(), buffers, writes, unit.outline());

  for (auto [result, number] : llvm::zip(unit.results, writes)) {
    if (result.hasOneUse() && llvm::is_contained(insertions, *result.user_begin()))
      continue;
    rewriter.replaceUsesWithIf(result, getTensor(result, buffers[number]),
                               [](OpOperand &use) { return !absorbs(use); });
  }
  for (Operation *insertion : insertions)
    rewriter.eraseOp(insertion);
  eraseUnused(unit);
  return success();
}

/// A source may serve later units too.
void BufferLowering::eraseUnused(const Unit &unit) {
  for (Operation *op : llvm::reverse(unit.ops)) {
    resolveSizes(op);
    if (op->use_empty())
      rewriter.eraseOp(op);
  }
}

LogicalResult BufferLowering::lower(Operation *op) {
  if (!mayHaveSSADominance(*op->getParentRegion()))
    return op->emitOpError("must be in a function to become a call");
  // Blocks may stand in any order.
  if (auto epilogue = dyn_cast<grouped_mm::EpilogueOp>(op))
    return lower(epilogue.getMatmul());
  resolveSizes(op);
  if (auto matmul = dyn_cast<MatmulOp>(op)) {
    // An epilogue is part of a matmul's kernel, so one that shares its product gets its own.
    for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
      if (!isa<grouped_mm::EpilogueOp>(use.getOwner()) || use.getOperandNumber() != 0 ||
          grouped_mm::Fusion(matmul).epilogue)
        continue;
      rewriter.setInsertionPoint(use.getOwner());
      Operation *copy = rewriter.clone(*op);
      rewriter.modifyOpInPlace(use.getOwner(), [&] { use.set(copy->getResult(0)); });
      if (failed(lower(copy)))
        return failure();
    }
  }
  if (llvm::all_of(op->getUses(), absorbs)) {
    eraseUnused(Unit(op));
    return success();
  }
  return call(Unit(op));
}
