//===- SplitOff.cpp - Giving each op a kernel to be in --------------------===//

#include "SplitOff.h"

#include "Lengths.h"
#include "Views.h"
#include "gg/Conversion/GroupedMMToLinalg.h"
#include "gg/Dialect/GroupedMM/Elementwise.h"
#include "gg/Dialect/GroupedMM/RowOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

bool isTensor(Type type) { return isa<TensorType>(type); }
bool makesTensors(Operation *op) { return llvm::any_of(op->getResultTypes(), isTensor); }

void wrapScalarArguments(func::FuncOp function) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  for (BlockArgument argument : function.getArguments()) {
    const Type type = argument.getType();
    if (!type.isIntOrIndexOrFloat() || argument.use_empty())
      continue;
    argument.setType(RankedTensorType::get({1}, type.isIndex() ? b.getI64Type() : type));
    auto read =
        tensor::ExtractOp::create(b, argument, arith::ConstantIndexOp::create(b, 0).getResult());
    argument.replaceAllUsesExcept(
        type.isIndex() ? Value(arith::IndexCastOp::create(b, type, read)) : read, read);
  }
  function.setType(
      b.getFunctionType(function.front().getArgumentTypes(), function.getResultTypes()));
}

/// Asking for a size must not keep a tensor in memory, or a product from its epilogue.
void measureArguments(func::FuncOp function) {
  function.walk([&](tensor::DimOp op) {
    const std::optional<Size> size = getLength(op.getSource(), op.getConstantIndex().value_or(-1));
    if (!size || isa<BlockArgument>(op.getSource()))
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value length = arith::ConstantIndexOp::create(b, size->times);
    if (!size->isStatic()) {
      const Value given = tensor::DimOp::create(b, function.getArgument(size->buffer), size->dim);
      length = b.createOrFold<arith::CeilDivUIOp>(b.createOrFold<arith::MulIOp>(given, length),
                                                  arith::ConstantIndexOp::create(b, size->over));
    }
    op.replaceAllUsesWith(length);
    op.erase();
  });
}

/// A transpose that follows a dequantize or a gather would keep it from joining its matmul.
bool liftTranspose(linalg::TransposeOp op) {
  const ArrayRef<int64_t> order = op.getPermutation();
  if (!isa_and_present<DequantizeOp, GatherOp>(op.getInput().getDefiningOp()) ||
      isRowOp(op.getInput().getDefiningOp()) || order.back() != int64_t(order.size()) - 2 ||
      order.drop_back().back() != order.back() + 1 ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<MatmulOp, linalg::TransposeOp>))
    return false;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value lifted = buildTranspose(b, op.getInput());
  lifted.setType(op->getResult(0).getType());
  op->replaceAllUsesWith(ValueRange(lifted));
  return true;
}

/// Lets the epilogue store the product too, for its other users. They must all come later.
bool passProductOn(EpilogueOp op) {
  const MatmulOp matmul = op.getMatmul();
  Value product = op.getInputs().front();
  auto isReady = [&](Value input) {
    return !input.getDefiningOp() || input.getDefiningOp()->isBeforeInBlock(matmul);
  };
  if (llvm::all_of(op.getInputs().drop_front(), isReady))
    op->moveAfter(matmul);
  auto comesLater = [&](OpOperand &use) {
    return &use == &op->getOpOperand(0) ||
           (!(isa<EpilogueOp>(use.getOwner()) && use.getOperandNumber() == 0) &&
            op->isBeforeInBlock(op->getBlock()->findAncestorOpInBlock(*use.getOwner())));
  };
  if (!llvm::all_of(product.getUses(), comesLater) ||
      (op.mixesColumns() &&
       ShapedType::isDynamic(cast<ShapedType>(product.getType()).getShape().back())))
    return false;

  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Type> types(op.getResultTypes());
  SmallVector<Attribute> parts(op.getResultParts().getValue());
  types.push_back(product.getType());
  parts.push_back(op.getInputParts()[0]);
  auto wider =
      EpilogueOp::create(b, types, op.getInputs(), op.getInputParts(), b.getArrayAttr(parts));
  wider.getRegion().takeBody(op.getRegion());
  cast<YieldOp>(wider.getBody()->back())
      .getValuesMutable()
      .append(wider.getBody()->getArguments().take_front(countValues(wider.getInputPart(0))));
  op->replaceAllUsesWith(wider.getResults().drop_back());
  op.erase();
  product.replaceAllUsesExcept(wider.getResults().back(), wider);
  return true;
}

/// An epilogue must have its product to itself.
bool separate(EpilogueOp op) {
  if (op.getInputs().front().hasOneUse())
    return false;
  if (!passProductOn(op))
    op->setOperand(0, OpBuilder(op).clone(*op.getMatmul())->getResult(0));
  return true;
}

bool isOverwritten(OpOperand &use) {
  if (auto scatter = dyn_cast<ScatterOp>(use.getOwner()))
    return &use == &scatter.getIntoMutable();
  auto matmul = dyn_cast<MatmulOp>(use.getOwner());
  return matmul && matmul.getAccumulate() && &use == &matmul.getAccumulateMutable()[0];
}

/// The uses whose value never exists in memory.
DenseSet<OpOperand *> findJoinedUses(func::FuncOp function) {
  DenseSet<OpOperand *> uses;
  for (const MatmulOp matmul : function.getOps<MatmulOp>()) {
    const SmallVector<Operation *> ops = Fusion(matmul).ops();
    const SmallVector<Buffer> inputs = Fusion(matmul).inputs();
    for (Operation *op : ops)
      for (OpOperand &use : op->getOpOperands())
        if (llvm::is_contained(ops, use.get().getDefiningOp()) && !isOverwritten(use) &&
            llvm::none_of(inputs, [&](const Buffer &input) { return input.value == use.get(); }))
          uses.insert(&use);
  }
  return uses;
}

/// Replaces ops that are in no kernel by generics. It tells whether there were any.
FailureOr<bool> generalizeRest(func::FuncOp function) {
  const DenseSet<OpOperand *> joined = findJoinedUses(function);
  IRRewriter rewriter(function.getContext());
  bool changed = false;
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(function.front().without_terminator()))) {
    if (!makesTensors(op) || isa<MatmulOp, EpilogueOp, ScatterOp, tensor::EmptyOp>(op) ||
        isRowOp(op) || isGeneralized(op) || getViewDims(op))
      continue;
    auto isStored = [&](OpOperand &use) { return !joined.contains(&use) && !isHeldConstant(use); };
    if (llvm::none_of(op->getUses(), isStored))
      continue;
    rewriter.setInsertionPoint(op);
    Operation *copy = rewriter.clone(*op);
    op->replaceUsesWithIf(copy->getResults(), isStored);
    rewriter.setInsertionPoint(copy);
    if (failed(isa<DequantizeOp>(op) ? convertToLinalg(rewriter, copy)
                                     : generalize(rewriter, copy)))
      return op->emitOpError("cannot become a kernel, or a part of one");
    changed = true;
  }
  return changed;
}

/// Each lane computes the scalars that the body takes from outside.
void sinkScalars(linalg::GenericOp op) {
  Block &body = *op.getBody();
  for (OpOperand &input : op->getOpOperands()) {
    if (const Type type = input.get().getType(); !isTensor(type)) {
      OpBuilder b(op);
      op.getMatchingBlockArgument(&input).replaceAllUsesWith(input.get());
      input.set(arith::ConstantOp::create(b, op.getLoc(), b.getZeroAttr(type)));
    }
  }
  // From the last op back, so that each is copied once, and before those that use it.
  for (Operation *source = op->getPrevNode(); source; source = source->getPrevNode()) {
    auto isInside = [&](OpOperand &use) { return op->isProperAncestor(use.getOwner()); };
    if (!makesTensors(source) && llvm::any_of(source->getUses(), isInside))
      source->replaceUsesWithIf(OpBuilder::atBlockBegin(&body).clone(*source)->getResults(),
                                isInside);
  }
}

} // namespace

void grouped_mm::eraseUnused(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

bool grouped_mm::isHeldConstant(OpOperand &use) {
  if (!isa_and_present<arith::ConstantOp>(use.get().getDefiningOp()))
    return false;
  Operation *user = use.getOwner();
  if (auto matmul = dyn_cast<MatmulOp>(user))
    return use.get() == matmul.getDivider();
  auto generic = dyn_cast<linalg::GenericOp>(user);
  return generic ? !generic.isDpsInit(&use) : isa<tensor::ExtractOp, tensor::DimOp>(user);
}

LogicalResult grouped_mm::splitOff(func::FuncOp function) {
  wrapScalarArguments(function);
  for (bool changed = true; changed;) {
    measureArguments(function);
    eraseUnused(function.front());
    changed = llvm::any_of(function.getOps<linalg::TransposeOp>(), liftTranspose) ||
              llvm::any_of(function.getOps<EpilogueOp>(), separate);
    if (changed)
      continue;
    const FailureOr<bool> generalized = generalizeRest(function);
    if (failed(generalized))
      return failure();
    changed = *generalized;
  }
  for (Operation &op : function.front().without_terminator())
    if (!isMemoryEffectFree(&op))
      return op.emitOpError("has an effect, so it cannot be in a function that becomes a program");
  mergeGenerics(function.front());
  for (const linalg::GenericOp generic : function.getOps<linalg::GenericOp>())
    sinkScalars(generic);
  eraseUnused(function.front());
  return success();
}
