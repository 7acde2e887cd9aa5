//===- Staging.h - How an operand reaches the instruction -------*- C++ -*-===//

#ifndef GG_TARGET_STAGING_H
#define GG_TARGET_STAGING_H

#include "gg/Target/Config.h"

#include "mlir/IR/BuiltinTypes.h"

namespace gg {

/// An operand as it lies in memory.
struct OperandFormat {
  /// The type of its values, and the type that holds them.
  mlir::Type value, stored;
  /// Null without scales.
  mlir::Type scale;
  /// The k that one scale covers, and the rows that share theirs if a tile starts on a multiple of
  /// them.
  int blockK = 1, alike = 1;
  /// The rows or columns of the result that one scale covers; 0 for all.
  int blockAcross = 1;
  /// Each block of INT4 has a zero point.
  bool zeros = false;
  bool contiguousK = true;
  bool gathered = false;
  /// Its codes are in the order of `kDealtDepth`.
  bool dealt = false;
  /// Each half of a tile comes from another place.
  bool halved = false;
  /// Its address and strides allow accesses of 16 bytes, and no group ends within a K step's row.
  bool aligned = true;

  bool narrow() const { return value != stored; }
};

/// Of lhs and rhs.
using Formats = std::array<OperandFormat, 2>;

/// Where an operand's narrow values become wide ones, and where its scales are applied.
enum class Moment {
  Never,
  Copy,        ///< On the way to shared memory.
  Fragment,    ///< On the way from there to the instruction.
  Instruction, ///< In it.
  Sums,        ///< After it: a K step's products are summed apart, scaled, and added to the rest.
};

/// An operand as it lies in shared memory.
struct Staging {
  mlir::Type element;
  Moment unpacked = Moment::Never, scaled = Moment::Never;
  /// Scales that are applied past the copy have a stage too: so many in each row, of this type.
  int scales = 0;
  mlir::Type scaleElement;
  /// Those rows are the k of a step, and not the operand's axis.
  bool scalesAcross = false;
  /// They are too wide for that type, so what they lose by rounding is staged too.
  bool rests = false;
  /// The values take only what their scale has over a unit, which multiplies the sums.
  bool folded = false;
  /// Its staged values are this many times too small.
  int factor = 1;
  /// The configuration's asynchronous or bulk copies cannot bring it.
  bool byLanes = false;

  int bits() const { return int(element.getIntOrFloatBitWidth()); }
};

/// The rows that share their scales in every tile.
int countAlike(const Config &config, const OperandFormat &format, int axis);

/// `axis` is the operand's axis of the result.
Staging planStaging(const Config &config, const OperandFormat &format, int axis);

/// A wide scale would be rounded with the value that it multiplies, so that of 128 k can wait for
/// the sums. So does any such scale of FP8, which an instruction may take as it is.
bool scalesSums(const OperandFormat &format);
/// Whether only folded scales let the instruction take this operand, and they can.
bool needsFolding(const MatrixInstruction &instruction, const OperandFormat &format);
/// Whether the rows of a folded operand try to share one unit, which the other's scales take along.
bool sharesUnit(const Config &config, const Formats &formats);
/// Whether a loader multiplies this operand's scales by the few that the other has in a tile. Each
/// thread would otherwise wait for both amid its products, and multiply them again.
bool takesScalesAlong(const Config &config, const Formats &formats, int axis);
/// Whether the f32 scales of the operand on the instruction's M can multiply its fragments.
bool canScaleValues(const Config &config, const Formats &formats);
/// Whether two blocks can each hold half of the operand on tcgen05's N, at every width.
bool canPair(const Config &config, const Formats &formats);
/// Whether the warps can take turns, with copies that no register waits for.
bool canAlternate(const Config &config, const Formats &formats);
/// Whether each K step's products are summed apart, and then added to the rest.
bool promotesSums(const Config &config, const Formats &formats);

/// Whether the instruction can multiply these operands, as they are stored or unpacked.
bool takesFormats(const MatrixInstruction &instruction, const Formats &formats);

/// Whether its values, with their scales, may be too small or too large for their type. Only an
/// instruction on f32 or on the stored values is then right for them all.
bool exceedsItsType(const OperandFormat &format);

/// Its values are taken 2 to this power too small, and the sums make up for that. Unpacking FP4 in
/// registers passes through a multiple of the scale, for which bf16 would have no room. And INT4
/// starts as subnormals, which one multiplication cannot bring all the way.
int getHeadroom(const Config &config, const OperandFormat &format);

constexpr int kInt4HeadroomOfBf16 = 6, kInt4HeadroomOfF16 = 9;

/// A lane unpacks FP4 most cheaply from sixteen neighbours, but an instruction for FP8 takes four
/// at a time from it. Tokens that are dealt make up for that: each run of so many k is a matrix of
/// 4 x 4 words, which has been transposed.
constexpr int kDealtDepth = 64;

/// The code of INT4 that stands for zero, unless a zero point says otherwise.
constexpr int kUsualZero = 8;

/// Swizzled scales lie in tiles of so many rows and blocks.
constexpr int kSwizzledRows = 128, kSwizzledBlocks = 4;

/// See `takesScalesAlong`.
constexpr int kMostScaleParts = 4;

/// The k after which sums that are kept apart must join the rest.
constexpr int kPromotionDepth = 128;

} // namespace gg

#endif // GG_TARGET_STAGING_H
