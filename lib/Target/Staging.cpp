//===- Staging.cpp - How an operand reaches the instruction ---------------===//

#include "gg/Target/Staging.h"

using namespace mlir;
using namespace gg;
using Kind = MatrixInstruction::Kind;

namespace {

/// An f32 scale would be rounded with the value that it multiplies, so it waits for the sums.
bool scalesSums(const OperandFormat &format) {
  return format.scale && format.scale.isF32() && format.blockK == kPromotionDepth;
}

bool takes(const MatrixInstruction &instruction, const OperandFormat &format) {
  if (int(format.stored.getIntOrFloatBitWidth()) != instruction.bits)
    return false;
  // OCP's e4m3 fits FNUZ's at half its value. The reverse would lose the largest or the smallest.
  if (isa<Float8E4M3FNUZType>(format.stored) && !instruction.unsignedZero)
    return false;
  // Narrow fragments cannot be read transposed, and only bytes can be turned by a copy.
  const bool turnsInCopy = instruction.kind == Kind::Mfma || instruction.kind == Kind::Wmma;
  if (format.narrow() && !format.contiguousK && !(turnsInCopy && instruction.bits == 8))
    return false;
  if (instruction.scaleBlock == 0)
    return !format.scale || scalesSums(format);
  return format.scale && format.blockK == instruction.scaleBlock &&
         (instruction.powerOfTwoScales ? isa<Float8E8M0FNUType>(format.scale)
                                       : isa<Float8E4M3FNType>(format.scale));
}

/// Warp groups take A from registers too, so it can stay packed until then.
bool unpacksFragments(const Config &config, const OperandFormat &format, int axis) {
  const bool exactScale = format.scale && !format.scale.isF32() && format.value.isBF16() &&
                          format.blockK >= config.instruction->k;
  return config.instruction->isAsynchronous() && axis == config.rowAxis() && format.contiguousK &&
         format.aligned && !format.gathered && (!format.scale || scalesSums(format) || exactScale);
}

} // namespace

bool gg::takesFormats(const MatrixInstruction &instruction, const Formats &formats) {
  if (instruction.bits == 32 && llvm::any_of(formats, exceedsItsType))
    return true;
  if (instruction.bits >= 16)
    return instruction.bits == int(formats[0].value.getIntOrFloatBitWidth()) &&
           !instruction.isTf32();
  return takes(instruction, formats[0]) && takes(instruction, formats[1]);
}

bool gg::exceedsItsType(const OperandFormat &format) {
  if (!format.value.isF16() || !format.scale || scalesSums(format))
    return false;
  return !isa<Float4E2M1FNType>(format.stored) ||
         !isa<Float8E4M3FNType, Float8E4M3FNUZType>(format.scale);
}

int gg::getHeadroom(const Config &config, const OperandFormat &format) {
  const bool needed = config.instruction && config.instruction->isAsynchronous() &&
                      format.value.isBF16() && isa<Float4E2M1FNType>(format.stored) &&
                      isa_and_present<Float8E8M0FNUType>(format.scale);
  return needed ? 4 : 0;
}

Staging gg::planStaging(const Config &config, const OperandFormat &format, int axis) {
  const MatrixInstruction &instruction = *config.instruction;
  MLIRContext *context = format.value.getContext();
  Staging staging;
  staging.element = format.stored;
  if (int(format.stored.getIntOrFloatBitWidth()) != instruction.bits) {
    staging.unpacked = unpacksFragments(config, format, axis) ? Moment::Fragment : Moment::Copy;
    if (staging.unpacked == Moment::Copy)
      staging.element = instruction.bits == 32 ? Float32Type::get(context) : format.value;
  } else if (instruction.unsignedZero && isa<Float8E4M3FNType>(format.stored)) {
    staging.element = Float8E4M3FNUZType::get(context);
    staging.factor = 2;
  }

  if (format.scale)
    staging.scaled = instruction.scaleBlock > 0 ? Moment::Instruction
                     : scalesSums(format)       ? Moment::Sums
                                                : staging.unpacked;
  if (staging.scaled > Moment::Copy) {
    staging.scales = int(llvm::divideCeil(config.tileK, format.blockK));
    staging.scaleElement = staging.scaled == Moment::Fragment ? format.value : format.scale;
  }
  staging.byLanes =
      staging.element != format.stored || (format.gathered && config.copy == Copy::Bulk);
  return staging;
}

bool gg::promotesSums(const Config &config, const Formats &formats) {
  return config.instruction->bits == 8 || llvm::any_of(formats, scalesSums);
}
