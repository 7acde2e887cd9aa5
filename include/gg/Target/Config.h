//===- Config.h - The choices that shape a kernel ---------------*- C++ -*-===//
//
// `--gg-select-config` makes them. They are a dictionary on a matmul and a `#tile.config` on its
// kernel, until `--gg-assign-layouts` has put them into types.
//
//===----------------------------------------------------------------------===//

#ifndef GG_TARGET_CONFIG_H
#define GG_TARGET_CONFIG_H

#include "gg/Target/Target.h"
#include "gg/Target/Vectors.h"

#include "mlir/IR/BuiltinAttributes.h"

#include <array>

namespace gg {

/// How operand tiles reach shared memory.
enum class Copy { Registers, Async, Bulk };

/// How a group's rows are cut into tiles.
enum class Split {
  Fixed, ///< Full tiles and a remainder.
  Even,  ///< Widths that differ by one step at most: the least padding.
  Equal, ///< One width for the whole group, so that its blocks stay in step and share L2.
};

/// Beside the teams that multiply, a kernel with roles has so many warps, or twice as many.
constexpr int kHelpingWarps = 4;

/// How the teams of a block share a tile's sums. Arrays are indexed by the result's axis: 0 for M,
/// 1 for N.
struct TeamLayout {
  /// Null on the CPU.
  const MatrixInstruction *instruction = nullptr;
  std::array<int, 2> tile = {};
  /// Teams of `instruction->lanes()` threads.
  std::array<int, 2> teams = {1, 1};
  /// N lies on the instruction's M. On the CPU, lhs streams past rhs instead of the reverse.
  bool swap = false;

  /// The axis on the instruction's M.
  int rowAxis() const { return swap ? 1 : 0; }
  /// What all teams cover along an axis with one instruction each.
  int span(int axis) const {
    return teams[axis] * (axis == rowAxis() ? instruction->m : instruction->n);
  }
  /// Whether each team's share of an axis is in one piece. Elsewhere teams take turns.
  bool isBlocked(int axis) const { return axis != rowAxis() && instruction->isAsynchronous(); }
  /// From one of a team's instructions to its next.
  int stride(int axis) const { return isBlocked(axis) ? instruction->n : span(axis); }
  /// What a block holds of the operand along an axis, in a cluster of so many. A pair that
  /// multiplies together shares out the one on the instruction's N.
  int staged(int axis, int cluster) const {
    return tile[axis] / (instruction->usesTensorMemory() && axis != rowAxis() ? cluster : 1);
  }
  int countTeams() const { return teams[0] * teams[1]; }
  int multiplyingThreads() const { return countTeams() * instruction->lanes(); }
  /// The k that a team consumes at a time: one instruction's, or as many as 16 bytes a lane feed.
  int depth() const;
  /// What a team stores with one bulk copy.
  std::array<int, 2> storeBox() const;
  /// The bulk copies in which a team's part of a tile leaves.
  int countStoreBoxes() const {
    return tile[0] * tile[1] / countTeams() / (storeBox()[0] * storeBox()[1]);
  }

  /// Reports a key that is unknown or missing, or a value that is out of range.
  static mlir::FailureOr<TeamLayout> parse(mlir::DictionaryAttr values, mlir::Location location);
  /// As `key = value, ...`, without the values that a missing key stands for.
  std::string str() const;
};

struct Config : TeamLayout {
  const Target *target = nullptr;
  /// Null on a GPU.
  const VectorUnit *vectors = nullptr;
  int tileK = 0;

  Copy copy = Copy::Registers;
  int stages = 1;
  /// A producer fills so many stages, and then waits until the first has arrived; 0 does not wait.
  int ramp = 0;
  /// With roles, the warps that do not take sums.
  int helpers = kHelpingWarps;
  /// Half of the warps multiply while the others load, and then they change places.
  bool alternate = false;
  /// Before anything else, the cache gives up the weights that bulk copies have read, or the result
  /// that they have written.
  bool evictWeights = false, evictResult = false;
  /// Buffers of each team through which the result leaves by bulk copy; 0 stores from registers.
  /// A box of f32 takes two.
  int storeBuffers = 0;
  /// Those copies wait until the next tile is being multiplied.
  bool defer = false;
  /// The f32 scales of packed weights multiply their values, which are then rounded to bf16, so no
  /// sums need to be kept apart.
  bool scaleValues = false;
  /// Rows at a time in which the sums pass through shared memory, so that each thread finishes
  /// neighbouring ones; 0 finishes them where they are.
  int exchange = 0;

  /// Blocks that take neighbouring tiles and share the loads of one operand, or its halves.
  int cluster = 1;
  int blocksPerMultiprocessor = 1;
  /// Tiles visited along the ragged axis before moving along the other one.
  int band = 1;
  /// Groups are dealt out in this many rounds, longest sums or widest tiles first.
  int rounds = 1;
  /// The last tiles, too few for all blocks, are cut into up to this many narrower ones.
  int lastParts = 1;

  /// A tile's width is rounded up to a multiple of this.
  int widthStep = 0;
  Split split = Split::Fixed;
  /// Skip the instructions of the last K step that would multiply only zeros.
  bool shorten = false;

  /// Whether more warps, which do not multiply, fill the stages.
  bool hasRoles() const { return copy == Copy::Bulk; }
  int threads() const {
    return !instruction ? 1 : multiplyingThreads() + (hasRoles() ? helpers * target->warpLanes : 0);
  }

  /// These are as a layout's.
  static mlir::FailureOr<Config> parse(mlir::DictionaryAttr values, mlir::Location location);
  std::string str() const;
};

bool operator==(const TeamLayout &one, const TeamLayout &other);
bool operator==(const Config &one, const Config &other);
llvm::hash_code hash_value(const TeamLayout &layout); // NOLINT(readability-identifier-naming)

/// Pinned as the instruction, it stands for the best one that takes its operands from registers.
constexpr llvm::StringLiteral kSynchronous = "synchronous";

/// Shared memory is swizzled in rows of this many bytes, which is also the width of a bulk copy.
constexpr int kSwizzleBytes = 128;
/// The widest load or store of one lane.
constexpr int kVectorBytes = 16;

llvm::StringRef spell(Copy copy);
llvm::StringRef spell(Split split);

} // namespace gg

#endif // GG_TARGET_CONFIG_H
