//===- Hopper.h - The operations that came with sm_90a ----------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_HOPPER_H
#define GG_LIB_EMULATOR_HOPPER_H

#include "Block.h"

namespace gg::emulator {

// Mbarriers.cpp. The first operand of each is the barrier's address.
void initMbarrier(Lane &lane, int);
void invalidateMbarrier(Lane &lane, int);
void arriveOnce(Lane &lane, int);
void arriveWithCount(Lane &lane, int);
void arriveExpectingBytes(Lane &lane, int);
void arriveAfterCopies(Lane &lane, int);
void awaitParity(Lane &lane, int);
Mbarrier &mbarrierAt(Lane &lane, uint32_t address);
/// Counts arrivals and bytes against the current phase, which may end it.
void countOn(Lane &lane, Mbarrier &barrier, int arrivals, int bytes);

// BulkCopies.cpp. A map has `rank` dimensions.
void loadBox(Lane &lane, int rank);
void storeBox(Lane &lane, int rank);

// Wgmma.cpp. The operand is the text.
void runAssembly(llvm::MutableArrayRef<Lane> wave, int);

/// Within each eight rows of `rowBytes`, a row's number is xored onto those of its 16-byte units.
inline uint32_t swizzle(uint32_t address, uint32_t rowBytes) {
  return address ^ (address >> 3 & (rowBytes - 16));
}

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_HOPPER_H
