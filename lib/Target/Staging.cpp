//===- Staging.cpp - How an operand reaches the instruction ---------------===//

#include "gg/Target/Staging.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using Kind = MatrixInstruction::Kind;

namespace {

bool takes(const MatrixInstruction &instruction, const OperandFormat &format) {
  if (int(format.stored.getIntOrFloatBitWidth()) != instruction.bits)
    return false;
  // OCP's e4m3 fits FNUZ's at half its value. The reverse would lose the largest or the smallest.
  if (isa<Float8E4M3FNUZType>(format.stored) && !instruction.unsignedZero)
    return false;
  // Narrow fragments cannot be read transposed, and only bytes can be turned, by a copy or by
  // tcgen05.
  const bool turnsInCopy = instruction.kind == Kind::Mfma || instruction.kind == Kind::Wmma;
  if (format.narrow() && !format.contiguousK &&
      !((turnsInCopy || instruction.usesTensorMemory()) && instruction.bits == 8))
    return false;
  if (instruction.scaleBlock == 0)
    return !format.scale || scalesSums(format);
  return format.scale && format.blockK == instruction.scaleBlock &&
         (instruction.powerOfTwoScales ? isa<Float8E8M0FNUType>(format.scale)
                                       : isa<Float8E4M3FNType>(format.scale));
}

/// Warp groups take A from registers too, so it can stay packed until then.
bool unpacksFragments(const Config &config, const OperandFormat &format, int axis) {
  // A lane reads 16 neighbours at a time, which must share their scale.
  const int block = format.contiguousK   ? format.blockK
                    : format.blockK == 1 ? format.blockAcross
                                         : 1;
  const bool wide = format.scale && format.scale.getIntOrFloatBitWidth() > 8;
  const bool inFragment =
      (block == 0 || block >= config.instruction->k) &&
      (!exceedsItsType(format) || needsFolding(*config.instruction, format)) &&
      (!format.contiguousK || !wide || format.stored.isInteger() || exceedsItsType(format));
  return config.instruction->takesFragments() && axis == config.rowAxis() && format.aligned &&
         !format.gathered && (format.contiguousK || !format.halved) &&
         (!format.scale || scalesSums(format) || inFragment);
}

/// A warp's 1024 bytes must not reach from one half of a tile into the other.
bool loadsDirectly(const Config &config, const OperandFormat &format, int axis) {
  const int side = config.tile[axis] / (format.halved ? 2 : 1);
  const int line = (format.contiguousK ? config.tileK : side) * config.instruction->bits / 8;
  const int warpBytes = config.target->warpLanes * kVectorBytes;
  return !format.gathered &&
         (format.contiguousK ? side * line >= warpBytes : line >= kSwizzleBytes);
}

} // namespace

bool gg::scalesSums(const OperandFormat &format) {
  return format.scale && format.blockK == kPromotionDepth && !format.stored.isInteger() &&
         (format.scale.getIntOrFloatBitWidth() > 8 || format.stored.getIntOrFloatBitWidth() == 8);
}

bool gg::needsFolding(const MatrixInstruction &instruction, const OperandFormat &format) {
  constexpr int kLeastBlock = 32;
  if (!instruction.takesFragments() || !format.scale || format.blockK < kLeastBlock ||
      !format.contiguousK || !format.aligned || format.gathered)
    return false;
  return instruction.bits == 16
             ? exceedsItsType(format)
             : isa<Float4E2M1FNType>(format.stored) && isa<Float8E8M0FNUType>(format.scale);
}

bool gg::sharesUnit(const Config &config, const Formats &formats) {
  const int rows = config.rowAxis();
  return config.instruction->bits == 8 && needsFolding(*config.instruction, formats[rows]) &&
         scalesSums(formats[1 - rows]);
}

bool gg::takesFormats(const MatrixInstruction &instruction, const Formats &formats) {
  if (instruction.bits == 32 && llvm::any_of(formats, exceedsItsType))
    return true;
  if (instruction.bits >= 16)
    return instruction.bits == int(formats[0].value.getIntOrFloatBitWidth()) &&
           !instruction.isTf32();
  return llvm::any_of(ArrayRef{0, 1}, [&](int axis) {
    return takes(instruction, formats[1 - axis]) &&
           (takes(instruction, formats[axis]) || needsFolding(instruction, formats[axis]));
  });
}

bool gg::exceedsItsType(const OperandFormat &format) {
  if (!format.value.isF16() || !format.scale || scalesSums(format))
    return false;
  return !isa<Float4E2M1FNType>(format.stored) ||
         !isa<Float8E4M3FNType, Float8E4M3FNUZType>(format.scale);
}

int gg::getHeadroom(const Config &config, const OperandFormat &format) {
  if (!config.instruction || !config.instruction->takesFragments() ||
      config.instruction->bits != 16)
    return 0;
  if (format.stored.isInteger())
    return format.value.isBF16() ? kInt4HeadroomOfBf16 : kInt4HeadroomOfF16;
  const bool needed = format.value.isBF16() && isa<Float4E2M1FNType>(format.stored) &&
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

  const bool early =
      config.scaleValues && staging.unpacked == Moment::Fragment && scalesSums(format);
  staging.folded = staging.unpacked == Moment::Fragment && needsFolding(instruction, format);
  if (format.scale)
    staging.scaled = instruction.scaleBlock > 0     ? Moment::Instruction
                     : scalesSums(format) && !early ? Moment::Sums
                                                    : staging.unpacked;
  if (staging.scaled > Moment::Copy) {
    const bool inFragment = staging.scaled == Moment::Fragment;
    staging.scalesAcross = inFragment && !format.contiguousK && !early;
    const int block = staging.scalesAcross ? format.blockAcross : format.blockK;
    staging.scales =
        block == 0
            ? 1
            : int(llvm::divideCeil(staging.scalesAcross ? config.tile[axis] : config.tileK, block));
    const bool wide = format.scale.getIntOrFloatBitWidth() > 8;
    const bool inHalves =
        inFragment && (!wide || staging.folded || format.stored.isInteger()) && !early;
    staging.scaleElement = staging.folded               ? Float16Type::get(context)
                           : inHalves                   ? format.value
                           : instruction.scaleBlock > 0 ? format.scale
                                                        : Float32Type::get(context);
    // Folded, a bf16 is exact in f16.
    staging.rests = inHalves && wide && format.scale != format.value && !format.scale.isBF16();
  }
  staging.byLanes = staging.element != format.stored ||
                    (format.gathered && config.copy == Copy::Bulk) ||
                    (config.copy == Copy::Async && config.target->directLoads &&
                     !loadsDirectly(config, format, axis));
  return staging;
}

int gg::countAlike(const Config &config, const OperandFormat &format, int axis) {
  return std::gcd(format.alike, config.tile[axis] / (format.halved ? 2 : 1));
}

bool gg::takesScalesAlong(const Config &config, const Formats &formats, int axis) {
  auto countInTile = [&](int of) { return config.tile[of] / countAlike(config, formats[of], of); };
  if (!config.hasRoles() || !llvm::all_of(formats, scalesSums))
    return false;
  if (countInTile(1 - axis) == 1)
    return axis == 1 || countInTile(axis) > 1;
  // A team's instruction must lie within one part.
  return axis != config.rowAxis() && formats[axis].alike == 1 &&
         countInTile(1 - axis) <= kMostScaleParts &&
         countAlike(config, formats[1 - axis], 1 - axis) % config.instruction->m == 0;
}

bool gg::canScaleValues(const Config &config, const Formats &formats) {
  const int rows = config.rowAxis();
  return formats[rows].value.isBF16() && scalesSums(formats[rows]) &&
         !scalesSums(formats[1 - rows]) && (formats[rows].contiguousK || formats[rows].alike > 1) &&
         planStaging(config, formats[rows], rows).unpacked == Moment::Fragment;
}

bool gg::canPair(const Config &config, const Formats &formats) {
  const OperandFormat &format = formats[1 - config.rowAxis()];
  const int halfBytes = config.widthStep / 2 * config.instruction->bits / 8;
  return !format.halved && (format.contiguousK || halfBytes % kSwizzleBytes == 0);
}

bool gg::canAlternate(const Config &config, const Formats &formats) {
  constexpr int kTwoForEachSimd = 8;
  return config.copy == Copy::Async && config.target->directLoads &&
         config.countTeams() == kTwoForEachSimd && config.tileK > config.depth() &&
         llvm::none_of(ArrayRef{0, 1}, [&](int axis) {
           return formats[axis].narrow() || planStaging(config, formats[axis], axis).byLanes;
         });
}

bool gg::promotesSums(const Config &config, const Formats &formats) {
  return (config.instruction->bits == 8 && !config.instruction->usesTensorMemory()) ||
         needsFolding(*config.instruction, formats[config.rowAxis()]) ||
         (llvm::any_of(formats, scalesSums) && !config.scaleValues);
}
