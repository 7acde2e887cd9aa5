//===- GroupedMM.cpp - What the ops and attributes can be asked -----------===//

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "gg/Dialect/GroupedMM/Fusion.h"

#include "TypeChecks.h"
#include "gg-c/gg.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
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

std::optional<SmallVector<int64_t>> gg::grouped_mm::getConstantValues(Value vector) {
  // In a graph, such as a module's body, casts may form a cycle.
  llvm::SmallPtrSet<Operation *, 4> seen;
  for (tensor::CastOp cast;
       (cast = vector.getDefiningOp<tensor::CastOp>()) && seen.insert(cast).second;)
    vector = cast.getSource();
  ElementsAttr constant;
  if (!matchPattern(vector, m_Constant(&constant)) || constant.getNumElements() > kMaxGroups)
    return std::nullopt;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant)) {
    // An elided resource has no data.
    if (bool splat = false;
        !DenseElementsAttr::isValidRawBuffer(resource.getType(), resource.getData(), splat))
      return std::nullopt;
    constant = DenseElementsAttr::getFromRawBuffer(resource.getType(), resource.getData());
  }
  const auto values = constant.tryGetValues<APInt>();
  if (!values)
    return std::nullopt;
  return llvm::map_to_vector(*values, [](const APInt &value) { return value.getSExtValue(); });
}

std::optional<SmallVector<int64_t>> gg::grouped_mm::getConstantValues(MatmulOp op) {
  if (std::optional<ArrayRef<int64_t>> values = op.getStaticOffsets())
    return llvm::to_vector(*values);
  std::optional<SmallVector<int64_t>> values =
      op.getDivider() ? getConstantValues(op.getDivider()) : std::nullopt;
  if (values && op.getSizes())
    sumSizes(*values);
  return values;
}

void gg::grouped_mm::sumSizes(MutableArrayRef<int64_t> values) {
  int64_t end = 0;
  for (int64_t &value : values)
    value = end += std::clamp(value, -kMaxSummedSize, kMaxSummedSize);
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
  const auto kept = (*this)->getAttrOfType<IntegerAttr>(kMultipleAttribute);
  int64_t multiple =
      kept && getForm() == Form::RaggedK
          ? int64_t(llvm::bit_floor(std::max<uint64_t>(kept.getValue().getLimitedValue(128), 1)))
          : 1;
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

MatmulOp EpilogueOp::getMatmul() { return getInputs().front().getDefiningOp<MatmulOp>(); }

bool EpilogueOp::mixesColumns() {
  auto mixes = [](ArrayAttr parts) {
    return llvm::any_of(parts.getAsRange<PartAttr>(), [](PartAttr part) {
      return llvm::is_contained({Part::Concatenated, Part::Interleaved, Part::Sums},
                                part.getValue());
    });
  };
  return mixes(getInputParts()) || mixes(getResultParts());
}

TypedValue<RankedTensorType> DequantizeOp::getZero() {
  return getOther() && getElementTypeOrSelf(getOther()).isInteger() ? getOther() : nullptr;
}

TypedValue<RankedTensorType> DequantizeOp::getFactor() { return getZero() ? nullptr : getOther(); }

std::optional<int> DequantizeOp::getPartedDim() {
  if (!getFactor() || getFactor().getType().getRank() != 3)
    return std::nullopt;
  return getFactor().getType().getDimSize(1) != 1 ? 0 : 1;
}

bool DequantizeOp::hasScalesForEachGroup() {
  return !getSwizzled() && getData().getType().getRank() == 2 &&
         getScale().getType().getRank() == 3 && llvm::is_contained(getBlock(), 0);
}

bool DequantizeOp::needsOffsets() {
  return hasScalesForEachGroup() ||
         (getType().getRank() == 2 && getFactor() && getFactor().getType().getDimSize(0) != 1);
}

LogicalResult CallOp::verify() {
  for (const int64_t number : getWrites())
    if (number < 0 || number >= int64_t(getBuffers().size()))
      return emitOpError() << "writes buffer " << number << ", but has " << getBuffers().size();
  for (const Type type : getBuffers().getTypes())
    if (auto buffer = cast<MemRefType>(type);
        buffer.getRank() > GG_MAX_RANK || !buffer.getElementType().isIntOrFloat())
      return emitOpError() << "takes buffers of numbers, of rank " << GG_MAX_RANK
                           << " at most, not " << type;
  return success();
}

void CallOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &buffer : getBuffersMutable()) {
    effects.emplace_back(MemoryEffects::Read::get(), &buffer);
    if (llvm::is_contained(getWrites(), buffer.getOperandNumber()))
      effects.emplace_back(MemoryEffects::Write::get(), &buffer);
  }
}

Value MatmulOp::getDivider() { return getOffsets() ? getOffsets() : getCounts(); }
