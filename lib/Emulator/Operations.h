//===- Operations.h - What a retargeted kernel calls ------------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_OPERATIONS_H
#define GG_LIB_EMULATOR_OPERATIONS_H

#include "Block.h"

namespace gg::emulator {

/// Families of chips, as bits.
enum Chips : uint8_t {
  Nvidia = 1,
  Cdna2And3 = 2,
  Cdna4 = 4,
  Rdna3 = 8,
  Rdna4 = 16,
  Cdna = Cdna2And3 | Cdna4,
  Rdna = Rdna3 | Rdna4,
  Amd = Cdna | Rdna,
};

/// An intrinsic, as some chips carry it out.
struct Operation {
  /// Without "llvm." and the suffixes of overloaded types.
  llvm::StringLiteral name;
  Chips chips;
  /// `bytes` is the size of the result, or else of the first operand. Null for a hint.
  void (*run)(Lane &lane, int bytes);
};

/// The name under which the `fence` instruction is listed, where it releases.
constexpr llvm::StringLiteral kReleaseFence = "fence";

llvm::ArrayRef<Operation> amdOperations();
llvm::ArrayRef<Operation> nvidiaOperations();

/// The `run` of an operation that the whole wave does together.
template <void (*Work)(llvm::MutableArrayRef<Lane>, int)>
void collective(Lane &lane, int bytes) {
  lane.meetWave(Work, bytes);
}

inline void threadIndex(Lane &lane, int) { lane.setResult(lane.thread); }
inline void blockIndex(Lane &lane, int) { lane.setResult(lane.block->index); }
inline void nothing(llvm::MutableArrayRef<Lane>, int) {}

/// Gives every lane the mask of those whose operand at `Offset` is true.
template <int Offset>
void ballot(llvm::MutableArrayRef<Lane> wave, int) {
  uint64_t mask = 0;
  for (Lane &lane : wave)
    mask |= uint64_t(lane.operand<uint32_t>(Offset) & 1) << lane.index;
  for (Lane &lane : wave)
    lane.setResult(mask);
}

/// Gives each lane the word at `offset` among the operands of lane `source(lane)`.
template <typename Source>
void exchange(llvm::MutableArrayRef<Lane> wave, int offset, Source source) {
  uint32_t words[64];
  for (Lane &lane : wave)
    words[lane.index] = lane.operand<uint32_t>(offset);
  for (Lane &lane : wave)
    lane.setResult(words[source(lane)]);
}

// Plain loads and stores, by generic address. A load returns where its value is; a store takes its
// value from the mailbox.
const char *load(Lane &lane, int site, int bytes, int alignment, uint64_t address);
void store(Lane &lane, int site, int bytes, int alignment, uint64_t address);
/// Fails the lane unless the condition holds.
void require(Lane &lane, int holds, const char *otherwise);

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_OPERATIONS_H
