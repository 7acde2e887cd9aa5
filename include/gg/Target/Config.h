//===- Config.h - The choices that shape a kernel ---------------*- C++ -*-===//
//
// `--gg-select-config` makes them, and they travel with the IR as a dictionary.
//
//===----------------------------------------------------------------------===//

#ifndef GG_TARGET_CONFIG_H
#define GG_TARGET_CONFIG_H

#include "gg/Target/Target.h"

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

/// Arrays are indexed by the result's axis: 0 for M, 1 for N.
struct Config {
  const Target *target = nullptr;
  /// Null on the CPU, and in a plain kernel.
  const MatrixInstruction *instruction = nullptr;
  /// Only a plain kernel has these: one that has no tiles, and is written lane by lane.
  int warps = 0;

  std::array<int, 2> tile = {};
  int tileK = 0;
  /// Teams of `instruction->lanes()` threads that share a tile.
  std::array<int, 2> teams = {1, 1};
  /// N lies on the instruction's M.
  bool swap = false;

  Copy copy = Copy::Registers;
  int stages = 1;
  /// Before anything else, the cache gives up the weights that bulk copies have read, or the result
  /// that they have written.
  bool evictWeights = false, evictResult = false;
  /// Buffers of each team through which the result leaves by bulk copy; 0 stores from registers.
  int storeBuffers = 0;
  /// Those copies wait until the next tile is being multiplied.
  bool defer = false;
  /// Rows at a time in which the sums pass through shared memory, so that each thread finishes
  /// neighbouring ones; 0 finishes them where they are.
  int exchange = 0;

  /// Blocks that take neighbouring tiles and share the loads of one operand.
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

  /// The axis on the instruction's M.
  int rowAxis() const { return swap ? 1 : 0; }
  /// What all teams cover along an axis with one instruction each.
  int span(int axis) const {
    return teams[axis] * (axis == rowAxis() ? instruction->m : instruction->n);
  }
  /// Whether each team has one stretch along an axis. Elsewhere teams take turns.
  bool stretches(int axis) const {
    return axis != rowAxis() && instruction->kind == MatrixInstruction::Kind::Wgmma;
  }
  /// From one of a team's instructions to its next.
  int stride(int axis) const { return stretches(axis) ? instruction->n : span(axis); }
  int multiplyingThreads() const {
    return warps > 0 ? warps * target->warpLanes : teams[0] * teams[1] * instruction->lanes();
  }
  /// With bulk copies, one more team issues them.
  int threads() const {
    return multiplyingThreads() + (copy == Copy::Bulk ? instruction->lanes() : 0);
  }
  /// The k that a team consumes at a time: one instruction's, or as many as 16 bytes a lane feed.
  int depth() const;
  int accumulatorRegisters() const { return tile[0] * tile[1] / multiplyingThreads(); }
  int storeBufferBytes() const;
  /// The bulk copies in which a team's part of a tile leaves.
  int storeBoxes() const {
    return tile[0] * tile[1] / (teams[0] * teams[1]) * 2 / storeBufferBytes();
  }
  /// Of all the exchange's buffers, where its rows lie along `axis`.
  int exchangeBytes(int axis) const;
  /// With bulk copies the exchange has two buffers of its own. Otherwise it takes the stages'
  /// place.
  int exchangeBuffers() const { return copy == Copy::Bulk ? 2 : 1; }
  int sharedBytes(int stageBytes, int exchangeAxis) const;

  /// Reports a key that is unknown or missing, or a value that is out of range.
  static mlir::FailureOr<Config> parse(mlir::DictionaryAttr values, mlir::Location location);
};

/// Shared memory is swizzled in rows of this many bytes, which is also the width of a bulk copy.
constexpr int kSwizzleBytes = 128;
/// The widest load or store of one lane.
constexpr int kVectorBytes = 16;
/// Each contiguous line of the exchange is longer by this many sums, so that lines meet other
/// banks.
constexpr int kExchangePadding = 4;

llvm::StringRef spell(Copy copy);
llvm::StringRef spell(Split split);

} // namespace gg

#endif // GG_TARGET_CONFIG_H
