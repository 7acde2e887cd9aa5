//===- TensorMemory.h - How tcgen05 reaches a block's tensor memory --*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_TENSORMEMORY_H
#define GG_LIB_EMULATOR_TENSORMEMORY_H

#include "Block.h"

namespace gg::emulator {

constexpr int kQuarterLanes = TensorMemory::kLanes / 4;

inline uint32_t tensorAddress(uint32_t start, int lane, int column) {
  return start + (lane << 16) + column;
}

/// The accesses of one asynchronous instruction, which follow what `clock` has passed.
struct TensorAccess {
  const char *read(uint32_t address, int columns) const;
  void write(uint32_t address, int columns, const void *words) const;

  Lane &lane;
  Block &block;
  Stamp stamp;
  const Clock &clock;
};

/// The block of this rank, among the `group` for which an instruction of the lane works.
Block &memberOf(Lane &lane, int group, int rank);

// TensorProducts.cpp. One lane issues each of these, and those of a wave run in order.
enum class ProductKind { Plain, Mxfp8, Fp4By32, Fp4By16 };
void multiplyInTensorMemory(Lane &lane, ProductKind kind);
void copyScales(Lane &lane, int group);
void commitProducts(Lane &lane, int group, bool multicast);

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_TENSORMEMORY_H
