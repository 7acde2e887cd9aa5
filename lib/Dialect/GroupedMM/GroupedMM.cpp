//===- GroupedMM.cpp - What the ops and attributes can be asked -----------===//

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "Expect.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace gg::grouped_mm;

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError, Order,
                                 unsigned align) {
  if (!llvm::isPowerOf2_32(align) || align > 16)
    return emitError() << "align must be 1, 2, 4, 8 or 16 bytes, not " << align;
  return success();
}

LayoutAttr gg::grouped_mm::getLayout(Value matrix) {
  if (isa_and_present<DequantizeOp, GatherOp>(matrix.getDefiningOp()))
    matrix = matrix.getDefiningOp()->getOperand(0);
  const Attribute encoding = cast<RankedTensorType>(matrix.getType()).getEncoding();
  if (auto layout = dyn_cast_or_null<LayoutAttr>(encoding))
    return layout;
  if (auto separate = dyn_cast_or_null<SeparateAttr>(encoding))
    return separate.getLayout();
  return LayoutAttr::get(matrix.getContext(), Order::RowMajor, 16);
}

bool gg::grouped_mm::isSeparate(Value matrix) {
  return isa_and_present<SeparateAttr>(cast<RankedTensorType>(matrix.getType()).getEncoding());
}

bool gg::grouped_mm::isColumnMajor(Value matrix) {
  return getLayout(matrix).getOrder() == Order::ColumnMajor;
}

std::optional<SmallVector<int64_t>> gg::grouped_mm::getConstantValues(MatmulOp op) {
  if (std::optional<ArrayRef<int64_t>> values = op.getStaticOffsets())
    return llvm::to_vector(*values);
  DenseIntElementsAttr values;
  if (!op.getDivider() || !matchPattern(op.getDivider(), m_Constant(&values)))
    return std::nullopt;
  return llvm::map_to_vector(values, [](const APInt &value) { return value.getSExtValue(); });
}

int64_t &Extents::operator[](char symbol) {
  return symbol == 'G' ? groups : symbol == 'M' ? m : symbol == 'N' ? n : k;
}

Form MatmulOp::getForm() {
  const bool groupedRhs = getRhs().getType().getRank() == 3;
  if (getLhs().getType().getRank() == 3)
    return groupedRhs ? Form::Batched : Form::RaggedN;
  return groupedRhs ? Form::RaggedM : Form::RaggedK;
}

SmallVector<Operand> MatmulOp::getNamedTensors() {
  const Form form = getForm();
  const StringRef result = form == Form::RaggedM || form == Form::RaggedN ? "MN" : "GMN";
  SmallVector<Operand> tensors = {
      {"lhs", getLhs(), getLhs().getType().getRank() == 3 ? "GMK" : "MK"},
      {"rhs", getRhs(), getRhs().getType().getRank() == 3 ? "GKN" : "KN"},
      {"offsets", getOffsets(), "G"},
      {"counts", getCounts(), "G"},
      {"alpha", getAlpha(), "G"},
      {"bias", getBias(), form == Form::RaggedN ? "GM" : "GN"},
      {"result", getResult(), result}};
  llvm::erase_if(tensors, [](const Operand &tensor) { return !tensor.value; });
  return tensors;
}

Extents MatmulOp::getExtents() {
  Extents extents;
  for (const Operand &tensor : getNamedTensors())
    for (auto [symbol, size] : llvm::zip(tensor.symbols, tensor.type().getShape()))
      if (ShapedType::isDynamic(extents[symbol]))
        extents[symbol] = size;
  if (getStaticOffsets() && ShapedType::isDynamic(extents.groups))
    extents.groups = int64_t(getStaticOffsets()->size());
  return extents;
}

int64_t MatmulOp::getRaggedExtent() { return getExtents()[raggedSymbol(getForm())]; }

gg::OffsetsPlan::Rule MatmulOp::getRule() {
  if (getForm() == Form::Batched)
    return OffsetsPlan::Rule::Counts;
  return getTail() == Tail::Zero ? OffsetsPlan::Rule::ZeroTail : OffsetsPlan::Rule::Cover;
}

int64_t MatmulOp::getOffsetsMultiple() {
  int64_t multiple = 1;
  for (const int operand : {0, 1})
    if (auto source = getOperand(operand).getDefiningOp<DequantizeOp>();
        source && getForm() == Form::RaggedK && source.getBlock().size() == 2)
      multiple = std::max(multiple, source.getBlock()[1 - operand]);
  return multiple;
}

Part EpilogueOp::getInputPart(size_t index) {
  return cast<PartAttr>(getInputParts()[index]).getValue();
}

Part EpilogueOp::getResultPart(size_t index) {
  return cast<PartAttr>(getResultParts()[index]).getValue();
}

Value MatmulOp::getDivider() { return getOffsets() ? getOffsets() : getCounts(); }
