//===- Operations.h - What a retargeted kernel calls ------------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_OPERATIONS_H
#define GG_LIB_EMULATOR_OPERATIONS_H

#include "Block.h"

#include <cmath>

namespace gg::emulator {

/// Families of chips, as bits.
enum Chips : uint16_t {
  Ampere = 1,
  Ada = 2,
  Sm120 = 4,
  Cdna2 = 8,
  Cdna3 = 16,
  Cdna4 = 32,
  Rdna3 = 64,
  Rdna4 = 128,
  Hopper = 256,
  Sm100 = 512,
  WithBulkCopies = Hopper | Sm100,
  Nvidia = Ampere | Ada | Hopper | Sm100 | Sm120,
  Cdna = Cdna2 | Cdna3 | Cdna4,
  Rdna = Rdna3 | Rdna4,
  Amd = Cdna | Rdna,
};

/// An intrinsic, as some chips carry it out.
struct Operation {
  /// Without "llvm.", and without the suffixes of overloaded types unless they matter.
  llvm::StringLiteral name;
  Chips chips;
  /// `bytes` is the size of the result, or else of the first operand. Null for a hint.
  void (*run)(Lane &lane, int bytes);
};

/// The name under which the `fence` instruction is listed, where it releases.
constexpr llvm::StringLiteral kReleaseFence = "fence";
/// The name under which inline assembly is listed. Its operands are in the lane's registers.
constexpr llvm::StringLiteral kAssembly = "asm";

llvm::ArrayRef<Operation> amdOperations();
llvm::ArrayRef<Operation> nvidiaOperations();
llvm::ArrayRef<Operation> tensorOperations();

/// The `run` of an operation that the whole wave does together.
template <void (*Work)(llvm::MutableArrayRef<Lane>, int)>
void collective(Lane &lane, int bytes) {
  lane.meetWave(Work, bytes);
}

inline void threadIndex(Lane &lane, int) { lane.setResult(lane.thread); }
inline void blockIndex(Lane &lane, int) { lane.setResult(lane.block->index); }
inline void nothing(llvm::MutableArrayRef<Lane>, int) {}

/// An approximate instruction. It is rounded correctly here, but like the hardware's takes
/// subnormal operands and results for zero.
template <double (*Exact)(double)>
void approximate(Lane &lane, int) {
  auto flush = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? x * 0 : x; };
  lane.setResult(flush(float(Exact(flush(lane.operand<float>())))));
}
inline double binaryPower(double x) { return std::exp2(x); }
inline double reciprocal(double x) { return 1 / x; }
inline double root(double x) { return std::sqrt(x); }
inline double reciprocalRoot(double x) { return 1 / std::sqrt(x); }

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
