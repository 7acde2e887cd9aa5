//===- Retyping.cpp - Types with more sizes, or without layouts -----------===//

#include "gg/Dialect/GroupedMM/Shapes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"

#include <thread>

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

/// Whether the user's meaning rests on the op that makes its operand, so no cast may part them.
bool isTied(OpOperand &use) {
  if (use.get().getDefiningOp<DequantizeOp>())
    return isa<MatmulOp>(use.getOwner()) && use.getOperandNumber() < 2;
  return isa<EpilogueOp>(use.getOwner()) && use.getOperandNumber() == 0;
}

Value pastCasts(Value value) {
  // In a graph, such as a module's body, casts may form a cycle.
  llvm::SmallPtrSet<Operation *, 4> seen;
  for (tensor::CastOp cast; (cast = value.getDefiningOp<tensor::CastOp>()) &&
                            tensor::canFoldIntoConsumerOp(cast) && seen.insert(cast).second;)
    value = cast.getSource();
  return value;
}

Type refine(OpResult result) {
  auto type = cast<RankedTensorType>(result.getType());
  SmallVector<int64_t> shape(type.getShape());
  for (auto [dim, size] : llvm::enumerate(shape))
    size = findStaticSize(result, int64_t(dim));
  return type.clone(shape);
}

/// With the ops whose rules rest on this one.
bool staysValid(Operation *op) {
  return isValid(op) && llvm::all_of(op->getUses(), [](OpOperand &use) {
           return !isTied(use) || staysValid(use.getOwner());
         });
}

void retype(Operation *op, ValueRange operands, TypeRange results) {
  op->setOperands(operands);
  for (auto [result, type] : llvm::zip(op->getResults(), results))
    result.setType(type);
}

struct FoldCasts : RewritePattern {
  FoldCasts(StringRef name, MLIRContext *context) : RewritePattern(name, 1, context) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    return foldCasts(rewriter, op);
  }
};

} // namespace

bool grouped_mm::isValid(Operation *op) {
  const ScopedDiagnosticHandler silence(op->getContext(),
                                        [asker = std::this_thread::get_id()](Diagnostic &) {
                                          return success(std::this_thread::get_id() == asker);
                                        });
  return succeeded(verify(op));
}

LogicalResult grouped_mm::foldCasts(RewriterBase &rewriter, Operation *op) {
  const SmallVector<Value> operands(op->getOperands());
  const SmallVector<Value> sources = llvm::map_to_vector(operands, pastCasts);
  const SmallVector<Type> types(op->getResultTypes());
  // A tied operand gains its sizes with no cast to show for it.
  if (sources == operands && (llvm::none_of(op->getOpOperands(), isTied) ||
                              llvm::map_to_vector(op->getResults(), refine) == types))
    return failure();
  rewriter.startOpModification(op);
  op->setOperands(sources);
  retype(op, sources, llvm::map_to_vector(op->getResults(), refine));
  if (!staysValid(op)) {
    retype(op, operands, types);
    rewriter.cancelOpModification(op);
    return failure();
  }
  rewriter.finalizeOpModification(op);

  const OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPointAfter(op);
  for (auto [result, type] : llvm::zip(op->getResults(), types)) {
    if (result.getType() == type || llvm::all_of(result.getUses(), isTied))
      continue;
    auto cast = tensor::CastOp::create(rewriter, op->getLoc(), type, result);
    rewriter.replaceUsesWithIf(
        result, cast, [&](OpOperand &use) { return use.getOwner() != cast && !isTied(use); });
  }
  return success();
}

void GroupedMMDialect::getCanonicalizationPatterns(RewritePatternSet &patterns) const {
  for (const RegisteredOperationName name : getContext()->getRegisteredOperations())
    if (&name.getDialect() == this && name.hasInterface<ReifyRankedShapedTypeOpInterface>())
      patterns.add<FoldCasts>(name.getStringRef(), getContext());
}

void grouped_mm::eraseLayouts(Operation *root) {
  auto plain = [](ShapedType type) -> ShapedType {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && isa_and_present<LayoutAttr, SeparateAttr>(tensor.getEncoding())
               ? tensor.dropEncoding()
               : type;
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](RankedTensorType type) -> Type { return plain(type); });
  // The replacer does not look into the types of these.
  replacer.addReplacement([&](DenseIntOrFPElementsAttr values) -> Attribute {
    return values.reshape(plain(values.getType()));
  });
  replacer.addReplacement([&](DenseResourceElementsAttr values) -> Attribute {
    return DenseResourceElementsAttr::get(plain(values.getType()), values.getRawHandle());
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}
