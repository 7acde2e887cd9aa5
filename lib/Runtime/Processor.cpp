//===- Processor.cpp - What the CPU target's code may ask for -------------===//

#include "gg/Runtime/Processor.h"

#include <algorithm>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define _Bool bool // NOLINT(clang-diagnostic-reserved-*): the header is written for C.
#include <sys/platform/x86.h>
#endif

using namespace gg;

#ifdef __x86_64__
/// Linux saves AMX's registers only for a process that has asked it to.
static bool obtainAmx() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return CPU_FEATURE_ACTIVE(AMX_TILE) && CPU_FEATURE_ACTIVE(AMX_BF16) &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

const std::vector<Extension> &gg::allExtensions() {
  static const std::vector<Extension> all = {
      {"sse3", CPU_FEATURE_ACTIVE(SSE3)},
      {"ssse3", CPU_FEATURE_ACTIVE(SSSE3)},
      {"sse4.1", CPU_FEATURE_ACTIVE(SSE4_1)},
      {"sse4.2", CPU_FEATURE_ACTIVE(SSE4_2)},
      {"popcnt", CPU_FEATURE_ACTIVE(POPCNT)},
      {"avx", CPU_FEATURE_ACTIVE(AVX)},
      {"avx2", CPU_FEATURE_ACTIVE(AVX2)},
      {"f16c", CPU_FEATURE_ACTIVE(F16C)},
      {"fma", CPU_FEATURE_ACTIVE(FMA)},
      {"bmi", CPU_FEATURE_ACTIVE(BMI1)},
      {"bmi2", CPU_FEATURE_ACTIVE(BMI2)},
      {"lzcnt", CPU_FEATURE_ACTIVE(LZCNT)},
      {"avx512f", CPU_FEATURE_ACTIVE(AVX512F)},
      {"avx512bw", CPU_FEATURE_ACTIVE(AVX512BW)},
      {"avx512dq", CPU_FEATURE_ACTIVE(AVX512DQ)},
      {"avx512vl", CPU_FEATURE_ACTIVE(AVX512VL)},
      {"avx512vbmi", CPU_FEATURE_ACTIVE(AVX512_VBMI)},
      {"amx-bf16", obtainAmx()},
  };
  return all;
}
#else
const std::vector<Extension> &gg::allExtensions() {
  static const std::vector<Extension> all = {{"neon", true}};
  return all;
}
#endif

Status gg::checkExtensions(const std::vector<std::string> &needed) {
  std::string lacking;
  for (const std::string &name : needed)
    if (std::none_of(allExtensions().begin(), allExtensions().end(),
                     [&](const Extension &known) { return known.usable && known.name == name; }))
      lacking += (lacking.empty() ? "" : ", ") + name;
  if (lacking.empty())
    return {};
  return invalidArgument("the binary needs instructions that this processor lacks: " + lacking +
                         "; compile it here, or with gg-compile's --cpu");
}
