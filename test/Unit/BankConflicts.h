//===- BankConflicts.h - The cycles that accesses to AMD's LDS take -*- C++ -*-===//

#ifndef GG_TEST_UNIT_BANKCONFLICTS_H
#define GG_TEST_UNIT_BANKCONFLICTS_H

#include "gg/Emulator/Emulator.h"

#include <array>
#include <map>
#include <vector>

/// LDS serves a wave's access in phases, each for a fixed set of lanes. A phase takes one cycle for
/// each different word that it asks of its busiest bank.
class BankConflicts {
public:
  struct Cycles {
    int64_t phases = 0;
    /// Beyond one for each phase.
    int64_t extra = 0;
  };

  explicit BankConflicts(const gg::Target &target) : target(target) {}

  /// Takes each thread's first two visits of each instruction: one for each stage.
  void observe(const gg::emulator::SharedAccess &access);
  Cycles count(bool writes) const;

private:
  int banks(bool write) const;
  int phaseOf(const gg::emulator::SharedAccess &access) const;

  const gg::Target &target;
  /// How often each thread has been at each site.
  std::vector<std::array<int, 1024>> visits;
  /// The words of a phase, by direction, site, wave, visit and phase.
  std::map<std::tuple<bool, int, int, int, int>, std::vector<uint32_t>> words;
};

#endif // GG_TEST_UNIT_BANKCONFLICTS_H
