//===- BankConflicts.cpp - The cycles that accesses to AMD's LDS take -----===//
//
// docs/amd.md names the source of the banks and phases, and says which of them are assumed.
//
//===----------------------------------------------------------------------===//

#include "BankConflicts.h"

#include "gg/Target/Target.h"

#include <set>

using gg::emulator::SharedAccess;

constexpr int kWordBytes = 4;

int BankConflicts::banks(bool write) const { return target.name == "gfx950" && !write ? 64 : 32; }

int BankConflicts::phaseOf(const SharedAccess &access) const {
  const int lane = access.thread % target.warpLanes;
  const int together = banks(access.write) * kWordBytes / std::max(access.bytes, kWordBytes);
  if (access.write || access.bytes != 16 || target.name == "gfx1201")
    return lane / together;
  // These reads take their lanes in fours from both halves of 32.
  constexpr int kOfEight[] = {0, 1, 2, 3, 1, 0, 3, 2}, kOfSixteen[] = {0, 1, 1, 0, 1, 0, 0, 1};
  return lane / 32 * 4 + (together == 8 ? kOfEight : kOfSixteen)[lane % 32 / 4];
}

void BankConflicts::observe(const SharedAccess &access) {
  if (size_t(access.site) >= visits.size())
    visits.resize(access.site + 1);
  const int visit = visits[access.site][access.thread]++;
  if (visit >= 2)
    return;
  // A wider access is several instructions of 16 bytes.
  for (int done = 0; done < access.bytes; done += 16) {
    SharedAccess part = access;
    part.bytes = std::min(access.bytes - done, 16);
    std::vector<uint32_t> &phase = words[{part.write, part.site, part.thread / target.warpLanes,
                                          visit, done * 4 + phaseOf(part)}];
    for (int byte = 0; byte < part.bytes; byte += kWordBytes)
      phase.push_back((access.offset + done + byte) / kWordBytes);
  }
}

BankConflicts::Cycles BankConflicts::count(bool writes) const {
  Cycles cycles;
  for (const auto &[key, asked] : words) {
    if (std::get<bool>(key) != writes)
      continue;
    std::vector<int> load(banks(writes));
    for (uint32_t word : std::set<uint32_t>(asked.begin(), asked.end()))
      ++load[word % load.size()];
    ++cycles.phases;
    cycles.extra += *llvm::max_element(load) - 1;
  }
  return cycles;
}
