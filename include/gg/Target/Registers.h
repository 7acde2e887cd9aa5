//===- Registers.h - What a kernel keeps in registers -----------*- C++ -*-===//

#ifndef GG_TARGET_REGISTERS_H
#define GG_TARGET_REGISTERS_H

#include "gg/Target/Config.h"

namespace gg {

/// Warps trade registers four at a time, in units of eight a thread.
constexpr int kTradingWarps = 4, kRegisterUnit = 8;

/// What a thread holds of packed codes and their fragments.
constexpr int kUnpackingRegisters = 24;
/// What it holds of the tiles that an epilogue reads, for this chunk and the next.
constexpr int kFetchingRegisters = 32;
inline bool isRegisterShare(int64_t count) {
  return count % kRegisterUnit == 0 && count >= 24 && count <= 256;
}

/// Products that are kept apart come in so many parts, one after the other, of a tile this wide.
inline int countApartParts(int width) { return width > 128 ? 2 : 1; }

/// A multiplying thread's sums. If it `promotes`, also the products that it keeps apart from them.
int countSums(const TeamLayout &layout, bool promotes);

/// Whether all blocks of a multiprocessor have room for their sums.
bool fitsRegisters(const Config &config, bool promotes);

/// Whether a rounded tile can wait beside the next one's sums.
bool hasRoomToDefer(const Config &config, bool promotes);

/// What a thread has left for scales while it holds so many sums and products.
int countSpareRegisters(const TeamLayout &layout, int held);

/// Of each thread that multiplies, and of each other one.
struct RegisterShares {
  int consumer, producer;
};

/// The producer's team needs few registers, and hands the rest over if the sums need them. With
/// `loaders` it keeps what they do not need. A consumer holds so many `beside` its sums.
std::optional<RegisterShares> shareRegisters(const Config &config, bool promotes, int beside,
                                             bool loaders);

} // namespace gg

#endif // GG_TARGET_REGISTERS_H
