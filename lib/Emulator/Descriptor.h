//===- Descriptor.h - Matrices in shared memory, for wgmma and tcgen05 --*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_DESCRIPTOR_H
#define GG_LIB_EMULATOR_DESCRIPTOR_H

#include "Hopper.h"
#include "Numbers.h"

namespace gg::emulator {

/// Of an asynchronous product.
constexpr int kMostColumns = 256;

/// A matrix descriptor. Rows are those of A or the columns of B.
struct Descriptor {
  Descriptor(uint64_t bits, bool transposed) : transposed(transposed) {
    auto field = [&](int first) { return uint32_t(bits >> first & 0x3fff) << 4; };
    start = kSharedBase + field(0);
    leading = field(16);
    stride = field(32);
    lineBytes = bits >> 62 == 0 ? 16 : 256 >> (bits >> 62);
  }

  /// One that a lane gives. `version` is 0 for wgmma, and 1 for tcgen05.
  Descriptor(Lane &lane, uint64_t bits, uint64_t version, bool transposed)
      : Descriptor(bits, transposed) {
    if ((bits >> 46 & 0xffff) != version || (bits & 0xc000c000) != 0 ||
        (transposed && lineBytes == 16))
      lane.fail("gives a product the matrix descriptor %#llx, which is wrong or not emulated",
                static_cast<unsigned long long>(bits));
  }

  /// Of the 16 bytes that start with an element.
  uint32_t addressOf(int row, int k, int elementBits) const {
    const int line = transposed ? k : row, byte = (transposed ? row : k) * elementBits / 8;
    return swizzle(start + line / 8 * stride + line % 8 * lineBytes + byte / lineBytes * leading +
                       byte % lineBytes,
                   lineBytes);
  }

  /// Reads `count` rows from `first` on, into `values[k * kMostColumns + row]`.
  template <typename Type>
  void read(Lane &lane, int first, int count, int depth, Stamp stamp, float *values) const {
    constexpr int kRun = 128 / Type::kBits;
    for (int row = 0; row < count; row += transposed ? kRun : 1)
      for (int k = 0; k < depth; k += transposed ? 1 : kRun) {
        const char *run = lane.readShared(addressOf(first + row, k, Type::kBits), 16, 16, stamp);
        for (int index = 0; index < kRun; ++index)
          values[k * kMostColumns + row + index * (transposed ? 1 : kMostColumns)] =
              element<Type>(run, index);
      }
  }

  uint32_t start, leading, stride, lineBytes;
  bool transposed;
};

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_DESCRIPTOR_H
