//===- OlderGlibc.cpp - What LLVM would need a newer C library for --------===//

#include <cstdint>
#include <cstdlib>
#include <sys/random.h>

/// glibc has it from 2.36 on. LLVM names temporary files by it, and tries again if one exists.
extern "C" uint32_t arc4random() noexcept {
  uint32_t number = 0;
  [[maybe_unused]] const ssize_t filled = getrandom(&number, sizeof(number), 0);
  return number;
}
