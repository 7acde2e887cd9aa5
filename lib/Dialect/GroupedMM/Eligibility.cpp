//===- Eligibility.cpp - What a matmul's types and layouts allow ----------===//

#include "gg/Dialect/GroupedMM/ConfigModel.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

/// Whether each 16 bytes of a row lie wholly on one side of this bound.
bool endsVector(int64_t bound, const OperandFormat &format) {
  return ShapedType::isStatic(bound) &&
         bound * format.stored.getIntOrFloatBitWidth() % (int64_t(kVectorBytes) * 8) == 0;
}

/// A copy starts on a 16-byte boundary, so a group cannot begin within a contiguous run.
bool allowsWideCopies(MatmulOp op, int operand) {
  const Fusion fusion(op);
  const OperandFormat format = fusion.format(operand);
  Extents extents = op.getExtents();
  if (!format.aligned)
    return false;
  if (format.gathered)
    return endsVector(extents[format.contiguousK ? 'K' : "MN"[operand]], format);
  if (format.contiguousK)
    return true;
  const bool halved = operand == 1 && fusion.productPart() == Part::Concatenated;
  return getTokenAxis(op) != operand && (!halved || endsVector(extents.n / 2, format));
}

} // namespace

std::optional<int> gg::grouped_mm::getTokenAxis(MatmulOp op) {
  switch (op.getForm()) {
  case Form::RaggedM:
    return 0;
  case Form::RaggedN:
    return 1;
  case Form::Batched:
    if (op.getCounts() || !isColumnMajor(Source(op, 0).stored) || Fusion(op).mixesColumns())
      return 0;
    break;
  case Form::RaggedK:
    break;
  }
  return std::nullopt;
}

bool gg::grouped_mm::allowsBulkLoads(MatmulOp op, const MatrixInstruction &instruction) {
  const Fusion fusion(op);
  return llvm::all_of(ArrayRef{0, 1}, [&](int operand) {
    const OperandFormat format = fusion.format(operand);
    // Contiguous tokens would lie in rows that are narrower than the instruction's swizzle.
    if (int(format.stored.getIntOrFloatBitWidth()) < instruction.bits)
      return format.contiguousK || getTokenAxis(op) != operand;
    return allowsWideCopies(op, operand);
  });
}

bool gg::grouped_mm::allowsBulkStores(MatmulOp op) {
  const int contiguous = isColumnMajor(op.getResult()) ? 0 : 1;
  return op.getType().getElementTypeBitWidth() == 16 && !needsExchange(op) &&
         !isSeparate(op.getResult()) && getLayout(op.getResult()).getAlign() == kVectorBytes &&
         getTokenAxis(op) != contiguous;
}

bool gg::grouped_mm::needsExchange(MatmulOp op) {
  const Fusion fusion(op);
  return fusion.epilogue || fusion.quantize || fusion.outputs.front().scatter;
}

bool gg::grouped_mm::needsRangeOfF32(MatmulOp op) {
  const Fusion fusion(op);
  return exceedsItsType(fusion.format(0)) || exceedsItsType(fusion.format(1));
}

bool gg::grouped_mm::takesOperands(MatmulOp op, const MatrixInstruction &instruction) {
  const Fusion fusion(op);
  return takesFormats(instruction, {fusion.format(0), fusion.format(1)});
}

bool gg::grouped_mm::endsOnSteps(MatmulOp op) {
  return op.getOffsetsMultiple() % kPromotionDepth == 0;
}
