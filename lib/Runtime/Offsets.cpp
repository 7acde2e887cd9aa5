//===- Offsets.cpp - The rules that offsets obey --------------------------===//

#include "gg/Runtime/Offsets.h"

using namespace gg;

std::optional<FaultRecord> gg::findFault(const int64_t *values, size_t groups, int64_t extent,
                                         OffsetsPlan::Rule rule, int64_t multiple) {
  const bool known = extent >= 0;
  if (groups == 0 && extent > 0 && rule == OffsetsPlan::Rule::Cover)
    return FaultRecord{0, uint32_t(Fault::Uncovered), int32_t(extent), 0};
  for (size_t group = 0; group < groups; ++group) {
    const int64_t value = values[group];
    const bool tooLarge = value > (known ? extent : kMaxExtent);
    Fault kind = Fault::None;
    if (rule == OffsetsPlan::Rule::Counts)
      kind = value < 0 || tooLarge ? Fault::BadCount : Fault::None;
    else if (value < 0)
      kind = Fault::Negative;
    else if (tooLarge)
      kind = Fault::TooLarge;
    else if (group > 0 && value < values[group - 1])
      kind = Fault::Falling;
    else if (rule == OffsetsPlan::Rule::Cover && known && group + 1 == groups && value < extent)
      kind = Fault::Uncovered;
    // An extent that is not known is no less than the last offset.
    else if (value & (multiple - 1) && value < (known ? extent : values[groups - 1]))
      kind = splitsBlock(multiple);
    if (kind != Fault::None)
      return FaultRecord{uint32_t(group), uint32_t(kind), int32_t(extent), value};
  }
  return std::nullopt;
}

std::string gg::describe(const FaultRecord &fault) {
  const std::string group = std::to_string(fault.group), value = std::to_string(fault.value);
  const bool known = fault.extent >= 0;
  const std::string extent = std::to_string(known ? fault.extent : kMaxExtent);
  const std::string limit = (known ? "the extent " : "the largest extent ") + extent;
  const std::string context = known ? " (the extent is " + extent + ")" : "";
  const std::string offset = "offset " + value + " of group " + group;
  switch (Fault(fault.kind)) {
  case Fault::Negative:
    return offset + " is negative" + context;
  case Fault::TooLarge:
    return offset + " is past " + limit;
  case Fault::Falling:
    return offset + " falls below the offset before it; offsets are each group's end, not its " +
           "size" + context;
  case Fault::Uncovered:
    return "offsets end at " + value + " (group " + group + ") but the extent is " + extent + ": " +
           std::to_string(fault.extent - fault.value) + " rows [" + value + ", " + extent +
           ") belong to no group; cover them, or allow spare rows with `tail zero`";
  case Fault::BadCount:
    return "count " + value + " of group " + group + " is not between 0 and " + limit;
  case Fault::None:
    return "offsets are valid";
  default:
    return offset + " splits a block of scales: it must be a multiple of " +
           std::to_string(uint64_t(1) << (fault.kind - int(Fault::SplitsBlock)) % 64) +
           ", or equal the extent" + (known ? " " + extent : "");
  }
}
