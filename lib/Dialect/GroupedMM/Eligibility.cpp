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

/// Whether a ragged K is contiguous in operands that bulk copies can bring as they are.
bool canTrim(MatmulOp op, const MatrixInstruction &instruction) {
  const Fusion fusion(op);
  auto isPlain = [&](int operand) {
    const OperandFormat format = fusion.format(operand);
    return int(format.stored.getIntOrFloatBitWidth()) == instruction.bits &&
           (!format.scale || instruction.scaleBlock > 0) && !format.gathered && !format.halved &&
           getLayout(fusion.sources[operand].stored).getAlign() == kVectorBytes;
  };
  return op.getForm() == Form::RaggedK && !endsOnSteps(op) && isPlain(0) && isPlain(1) &&
         (fusion.format(0).contiguousK || fusion.format(1).contiguousK);
}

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
  if (getTokenAxis(op) == operand)
    return !needsExchange(op);
  return !format.halved || endsVector(extents.n / 2, format);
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
  return canTrim(op, instruction) || llvm::all_of(ArrayRef{0, 1}, [&](int operand) {
           const OperandFormat format = fusion.format(operand);
           // Contiguous tokens would lie in rows that are narrower than the instruction's swizzle.
           if (int(format.stored.getIntOrFloatBitWidth()) < instruction.bits)
             return format.contiguousK || getTokenAxis(op) != operand;
           return allowsWideCopies(op, operand);
         });
}

bool gg::grouped_mm::allowsBulkStores(MatmulOp op) {
  return !needsExchange(op) && getLayout(op.getResult()).getAlign() == kVectorBytes;
}

bool gg::grouped_mm::addsInStore(MatmulOp op, const Config &config) {
  return op.getAccumulate() && config.storeBuffers > 0 && config.storeBuffers % 2 == 0 &&
         !config.defer;
}

bool gg::grouped_mm::hasContiguousTokens(MatmulOp op) {
  const std::optional<int> axis = getTokenAxis(op);
  return axis && !Fusion(op).format(*axis).contiguousK;
}

int gg::grouped_mm::getStepAlignment(MatmulOp op, const Config &config) {
  return config.hasRoles() && canTrim(op, *config.instruction)
             ? kVectorBytes * 8 / config.instruction->bits
             : 1;
}

int gg::grouped_mm::getTileAlignment(MatmulOp op, const Config &config) {
  const bool stored =
      config.storeBuffers > 0 && getTokenAxis(op) == (isColumnMajor(op.getResult()) ? 0 : 1);
  return config.hasRoles() && op.getForm() != Form::Batched && (stored || hasContiguousTokens(op))
             ? kVectorBytes / 2
             : 1;
}

bool gg::grouped_mm::needsExchange(MatmulOp op) {
  const Fusion fusion(op);
  return fusion.epilogue || fusion.quantize || fusion.outputs.front().scatter;
}

bool gg::grouped_mm::canPairInPlace(MatmulOp op) {
  // The region is then compiled once for each sum.
  constexpr size_t kMostOps = 32;
  const Fusion fusion(op);
  if (fusion.productPart() != Part::Concatenated || fusion.quantize || hasContiguousTokens(op) ||
      fusion.epilogue.getBody()->getOperations().size() > kMostOps)
    return false;
  const Type element = getElementTypeOrSelf(fusion.outputs.front().value);
  auto leavesInBulk = [&](const Output &output) {
    return !output.scatter && (output.part == Part::Element || output.part == Part::Concatenated) &&
           getElementTypeOrSelf(output.value) == element && !isColumnMajor(output.value) &&
           !isSeparate(output.value) && getLayout(output.value).getAlign() == kVectorBytes;
  };
  return !element.isF32() && op.getExtents().n % kVectorBytes == 0 &&
         llvm::all_of(fusion.outputs, leavesInBulk) && !readsTiles(op);
}

bool gg::grouped_mm::readsTiles(MatmulOp op) {
  EpilogueOp epilogue = Fusion(op).epilogue;
  return epilogue && llvm::any_of(llvm::seq(1U, epilogue->getNumOperands()), [&](unsigned input) {
           return !llvm::is_contained({Part::Row, Part::Column}, epilogue.getInputPart(input));
         });
}

bool gg::grouped_mm::pairsInPlace(MatmulOp op, const Config &config) {
  return config.swap && config.tile[1] == 2 * config.span(1) && canPairInPlace(op);
}

bool gg::grouped_mm::keepsPairs(MatmulOp op) {
  return Fusion(op).outputs.back().part == Part::Concatenated;
}

bool gg::grouped_mm::hasNarrowResults(MatmulOp op) {
  return llvm::all_of(Fusion(op).outputs, [](const Output &output) {
    return output.holds != Output::Holds::Values || getElementTypeOrSelf(output.value).isBF16();
  });
}

bool gg::grouped_mm::needsRangeOfF32(MatmulOp op) {
  const Fusion fusion(op);
  return exceedsItsType(fusion.format(0)) || exceedsItsType(fusion.format(1));
}

bool gg::grouped_mm::suitsOperands(MatmulOp op, const MatrixInstruction &instruction) {
  const std::optional<int> tokenAxis = getTokenAxis(op);
  return takesOperands(op, instruction) &&
         (!instruction.isAsynchronous() || allowsBulkLoads(op, instruction)) &&
         llvm::all_of(ArrayRef{0, 1}, [&](int operand) {
           const OperandFormat format = Fusion(op).format(operand);
           // Contiguous tokens of a byte would need tiles of 128.
           if (instruction.usesTensorMemory() && instruction.bits == 8)
             return format.contiguousK || tokenAxis != operand;
           if (needsFolding(instruction, format))
             return tokenAxis == 1 - operand;
           return instruction.bits != 16 || !exceedsItsType(format);
         });
}

bool gg::grouped_mm::takesOperands(MatmulOp op, const MatrixInstruction &instruction) {
  const Fusion fusion(op);
  return takesFormats(instruction, {fusion.format(0), fusion.format(1)});
}

bool gg::grouped_mm::endsOnSteps(MatmulOp op) {
  return op.getOffsetsMultiple() % kPromotionDepth == 0;
}
