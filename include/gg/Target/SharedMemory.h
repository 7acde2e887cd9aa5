//===- SharedMemory.h - What a kernel keeps in shared memory ----*- C++ -*-===//
//
// The models of configuration count these buffers before there is a kernel, and the passes make the
// kernel's `!tile.shared` types of the same ones.
//
//===----------------------------------------------------------------------===//

#ifndef GG_TARGET_SHAREDMEMORY_H
#define GG_TARGET_SHAREDMEMORY_H

#include "gg/Target/Staging.h"

namespace gg {

/// Each contiguous line of a padded buffer is longer by this many elements, so that lines meet
/// other banks.
constexpr int kLinePadding = 4;
/// The swizzle repeats after this many bytes.
constexpr int kSwizzlePeriod = 8 * kSwizzleBytes;

/// Some slots, each for one matrix.
struct SharedBuffer {
  enum class Layout {
    /// Panels of 128 bytes a row at most, in which 16-byte units are swapped so that a column of
    /// eight of them touches every bank once.
    Swizzled,
    /// The same, and rows that lie 8, 16 and 24 apart are spread too: lanes that turn a tile write
    /// those together.
    Spread,
    /// Swizzled, and the rows that neighbouring sixteens of lanes take columns of are apart too.
    Skewed,
    Padded,
    /// No gaps. A row holds the scales of `alike` rows of a tile.
    Scales,
  };

  /// Scales may have further planes of the same shape, which follow them in this order.
  enum class Plane {
    Zeros,  ///< What to add to the codes of INT4.
    Rests,  ///< What the scales lost by rounding.
    Passes, ///< See Lanes/Folds.h.
    Bare,   ///< The scales, without their copy's factor.
  };

  int slots = 0;
  std::array<int, 2> shape = {};
  mlir::Type element;
  Layout layout = Layout::Swizzled;
  /// The dimension along which elements are neighbours. Scales that are so along their rows are
  /// also ordered for `wgmma`: the four of 16 that a lane's columns need lie together.
  int contiguous = 1;
  int alike = 1;
  /// Scales are held so many times, each for an equal part of the other operand's rows.
  int parts = 1;
  /// A bit for each `Plane`.
  unsigned planes = 0;
  /// Scales lie in tiles of `kSwizzledRows` by `kSwizzledBlocks`, as tensor memory takes them.
  bool tiled = false;

  bool isSwizzled() const { return layout <= Layout::Skewed; }
  int bits() const { return int(element.getIntOrFloatBitWidth()); }
  bool has(Plane plane) const { return planes >> int(plane) & 1; }
  int planeBytes() const;
  int slotBytes() const { return planeBytes() * (parts + llvm::popcount(planes)); }
  int bytes() const { return slots * slotBytes(); }
};

bool operator==(const SharedBuffer &one, const SharedBuffer &other);
llvm::hash_code hash_value(const SharedBuffer &buffer); // NOLINT(readability-identifier-naming)

/// The stages of the operand along `axis`, and those of its scales, which may have no columns.
SharedBuffer planStages(const Config &config, const OperandFormat &format, int axis);
SharedBuffer planScales(const Config &config, const Formats &formats, int axis);
/// Each team's buffers in turn, for a result of `element` that is contiguous along that dimension.
SharedBuffer planStoreBuffers(const Config &config, mlir::Type element, int contiguous);
/// Chunks follow each other along `axis`. A producer already fills the stages for the next tile, so
/// with roles the exchange has two slots of its own. Otherwise it takes the stages' place.
SharedBuffer planExchange(const Config &config, mlir::MLIRContext *context, int axis,
                          int contiguous);

/// Each slot of a ring has two 8-byte barriers, and then its words.
constexpr int kBarrierBytes = 16;
inline int getRingSlotBytes(int words) {
  return kBarrierBytes + int(llvm::alignTo(4 * words, kVectorBytes));
}
/// One in tensor memory also holds its address, and a barrier for freeing that.
inline int getRingBytes(int slots, int words, bool inTensorMemory = false) {
  return slots * getRingSlotBytes(words) + (inTensorMemory ? kBarrierBytes : 0);
}
/// The ring through which a producer tells the other warps of each tile.
constexpr int kQueueSlots = 4, kQueueWords = 6;

/// Gives out addresses in the order in which they are asked for.
class SharedAllocator {
public:
  int allocate(int bytes) { return std::exchange(next, next + bytes); }
  /// For what is in use only while nothing else is.
  int overlay(int bytes) {
    overlaid = std::max(overlaid, bytes);
    return 0;
  }
  int bytes() const { return std::max(next, overlaid); }

private:
  int next = 0, overlaid = 0;
};

/// Of the operands and their scales, for one K step.
int getStageBytes(const Config &config, const Formats &formats);
/// Of a whole kernel, whose tiles' width lies along `wide`.
int countSharedBytes(const Config &config, const Formats &formats, int wide);

} // namespace gg

#endif // GG_TARGET_SHAREDMEMORY_H
