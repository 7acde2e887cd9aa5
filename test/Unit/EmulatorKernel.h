//===- EmulatorKernel.h - Small kernels in LLVM IR, emulated ----*- C++ -*-===//

#ifndef GG_TEST_UNIT_EMULATORKERNEL_H
#define GG_TEST_UNIT_EMULATORKERNEL_H

#include "gg/Emulator/Emulator.h"

#include <cstdint>
#include <string>
#include <vector>

/// The body sees `%in` and `%out`, `%tid` and `%block`, `%in.own` and `%out.own` (word `%tid` of
/// each), and `@shared` with `%shared.own`. Intrinsics need no declarations.
struct EmulatorKernel {
  EmulatorKernel(std::string target, std::string body);

  /// Empty, or the error.
  std::string run(uint64_t seed = 0);
  /// The same for a whole module, whose `@kernel` takes the addresses of `in` and `out`.
  std::string runModule(const std::string &text, uint64_t seed = 0);

  std::string target, body, globals;
  /// Two waves, unless changed.
  int threads;
  int blocks = 1, clusterBlocks = 1, sharedBytes = 4096;
  /// 4096 words that count up from 0, and as many zeros.
  std::vector<uint32_t> in, out;
  /// `in` is seen as rows of `rowWords`, which start `rowStride` words apart.
  int64_t rows = 1, rowWords = 4096, rowStride = 4096;
};

#endif // GG_TEST_UNIT_EMULATORKERNEL_H
