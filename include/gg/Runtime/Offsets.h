//===- Offsets.h - The rules that offsets obey ------------------*- C++ -*-===//
//
// The op verifier, the passes and the runtime share these, so that a fault reads the same
// wherever it is found.
//
//===----------------------------------------------------------------------===//

#ifndef GG_RUNTIME_OFFSETS_H
#define GG_RUNTIME_OFFSETS_H

#include "gg/Runtime/LaunchPlan.h"

#include <cstddef>

namespace gg {

enum class Fault : uint8_t { None, Negative, TooLarge, Falling, Uncovered, BadCount, SplitsBlock };

/// The fault of an offset within a block whose length is this power of two. A record has no other
/// room for the length, so its logarithm is added to `SplitsBlock`, which stays the last fault.
constexpr Fault splitsBlock(int64_t length) {
  return Fault(int(Fault::SplitsBlock) + __builtin_ctzll(length));
}

/// The first group that breaks a rule. A kernel writes all 16 bytes with one store, so two kernels
/// cannot mix their reports; `kind` is None until then.
struct alignas(16) FaultRecord {
  uint32_t group : 24;
  uint32_t kind : 8;
  int32_t extent;
  int64_t value;
};
static_assert(sizeof(FaultRecord) == 16);

/// Checks one value for each group. An `extent` of -1 is not known yet, and bounds nothing.
/// See OffsetsPlan for `multiple`.
std::optional<FaultRecord> findFault(const int64_t *values, size_t groups, int64_t extent,
                                     OffsetsPlan::Rule rule, int64_t multiple = 1);

/// A message that names the group, its value and the extent.
std::string describe(const FaultRecord &fault);

} // namespace gg

#endif // GG_RUNTIME_OFFSETS_H
