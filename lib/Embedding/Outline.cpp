//===- Outline.cpp - A fused matmul as a function's text ------------------===//

#include "Outline.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// A matrix's type, with the layout that its buffer will have.
RankedTensorType asPacked(Value matrix) {
  auto type = cast<RankedTensorType>(matrix.getType());
  const int64_t columns = type.getShape().back();
  const int64_t rowBytes =
      gg::toBytes(ShapedType::isDynamic(columns) ? 1 : columns, int(type.getElementTypeBitWidth()));
  const int64_t align = std::gcd<int64_t>(rowBytes, getLayout(matrix).getAlign());
  return type.cloneWithEncoding(LayoutAttr::get(type.getContext(), Order::RowMajor, align));
}

/// The others have packed rows as they are.
bool hasLayout(OpOperand &operand) {
  Operation *op = operand.getOwner();
  const unsigned number = operand.getOperandNumber();
  if (auto epilogue = dyn_cast<EpilogueOp>(op))
    return !llvm::is_contained({Part::Row, Part::Column}, epilogue.getInputPart(number));
  return number < (isa<MatmulOp>(op) ? 2 : 1) || &operand == gg::findInPlaceOperand(op) ||
         cast<RankedTensorType>(operand.get().getType()).getEncoding();
}

} // namespace

SmallVector<OpOperand *> gg::listOutsideOperands(const Fusion &fusion) {
  const SmallVector<Operation *> ops = fusion.ops();
  SmallVector<OpOperand *> operands;
  for (Operation *op : ops)
    for (OpOperand &operand : op->getOpOperands())
      if (!llvm::is_contained(ops, operand.get().getDefiningOp()))
        operands.push_back(&operand);
  return operands;
}

OpOperand *gg::findInPlaceOperand(Operation *op) {
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return &scatter.getIntoMutable();
  auto matmul = dyn_cast<MatmulOp>(op);
  return matmul && matmul.getAccumulate() ? &matmul.getAccumulateMutable()[0] : nullptr;
}

LogicalResult gg::verifyPackable(const Fusion &fusion) {
  for (grouped_mm::Source source : fusion.sources) {
    if (isa<Float4E2M1FNType>(getElementTypeOrSelf(source.stored)))
      return source.dequantize.emitOpError(
          "of FP4 cannot become a runtime call: a memref does not say how it is packed");
    if (source.gather && source.gather.getDim() != 0)
      return source.gather.emitOpError(
          "along dimension 1 cannot become a runtime call, whose buffers are row-major");
  }
  return success();
}

std::string gg::outline(const Fusion &fusion) {
  const SmallVector<OpOperand *> operands = listOutsideOperands(fusion);
  const SmallVector<Type> types = llvm::map_to_vector(operands, [](OpOperand *operand) {
    return hasLayout(*operand) ? asPacked(operand->get()) : operand->get().getType();
  });
  const SmallVector<Type> resultTypes = llvm::map_to_vector(
      fusion.outputs, [](const auto &output) -> Type { return asPacked(output.stored()); });

  ImplicitLocOpBuilder b(fusion.matmul.getLoc(), fusion.matmul.getContext());
  OwningOpRef<func::FuncOp> function =
      func::FuncOp::create(b.getLoc(), "matmul", b.getFunctionType(types, resultTypes));
  b.setInsertionPointToStart(function->addEntryBlock());
  IRMapping copies;
  for (Operation *op : fusion.ops())
    // They may be of dialects that libgg does not have.
    b.clone(*op, copies)->walk([](Operation *copy) {
      copy->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    });
  for (auto [operand, argument] : llvm::zip(operands, function->getArguments()))
    copies.lookup(operand->getOwner())->setOperand(operand->getOperandNumber(), argument);
  SmallVector<Value> results;
  for (auto [output, type] : llvm::zip(fusion.outputs, resultTypes))
    results.emplace_back(copies.lookup(output.stored())).setType(type);
  func::ReturnOp::create(b, results);

  // The embedder's command line sets the default flags, and may have asked for locations.
  OpPrintingFlags flags;
  flags.enableDebugInfo(false).useLocalScope();
  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream, flags);
  return text;
}
