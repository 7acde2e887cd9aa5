//===- Registers.cpp - What a kernel keeps in registers -------------------===//

#include "gg/Target/Registers.h"

using namespace gg;

namespace {

/// Of one thread: the most that it can be given, and what a producer and an issuer need.
constexpr int kMost = 232, kProducer = 40, kIssuer = 72;
/// Beside its sums: the least with which it runs, what keeps it from spilling, and what it can use.
constexpr int kLeast = 32, kEnough = 64, kAmple = 80;

/// A warp group works on one row of instructions at a time.
int countSumsAtOnce(const TeamLayout &layout) {
  const int rows = layout.rowAxis();
  const int strips =
      layout.instruction->takesFragments() ? layout.tile[rows] / layout.span(rows) : 1;
  return layout.tile[0] * layout.tile[1] / layout.multiplyingThreads() / std::max(1, strips);
}

int roundDown(int registers) { return registers / kRegisterUnit * kRegisterUnit; }

} // namespace

int gg::countSums(const TeamLayout &layout, bool promotes) {
  const int columns = 1 - layout.rowAxis();
  const int parts = layout.instruction->takesFragments()
                        ? countApartParts(layout.tile[columns] / layout.teams[columns])
                        : 1;
  return layout.tile[0] * layout.tile[1] / layout.multiplyingThreads() +
         (promotes ? countSumsAtOnce(layout) / parts : 0);
}

/// A producer's team hands its registers over, but one instruction must fit an even share.
bool gg::fitsRegisters(const Config &config, bool promotes) {
  const int sums = std::max(config.threads() * countSumsAtOnce(config),
                            config.multiplyingThreads() * countSums(config, promotes));
  return config.blocksPerMultiprocessor * (config.threads() * kLeast + sums) <=
         config.target->registers;
}

bool gg::hasRoomToDefer(const Config &config, bool promotes) {
  return !config.instruction->usesTensorMemory() && !promotes && config.countTeams() <= 2 &&
         countSums(config, false) <= 128 && config.blocksPerMultiprocessor == 1;
}

int gg::countSpareRegisters(const TeamLayout &layout, int held) {
  // A consumer's share with two teams and with three, less its addresses and counters.
  constexpr int kOfTwo = 212, kOfThree = 136;
  return std::max(0, (layout.countTeams() > 2 ? kOfThree : kOfTwo) - held);
}

std::optional<RegisterShares> gg::shareRegisters(const Config &config, bool promotes, int beside,
                                                 bool loaders) {
  const int teams = config.countTeams() * config.instruction->warps() / kTradingWarps,
            others = config.helpers / kTradingWarps;
  const int even =
      roundDown(config.target->registers / (config.threads() * config.blocksPerMultiprocessor));
  int sums = countSums(config, promotes);
  sums += (config.defer ? sums / 2 : 0) + beside;
  const bool issuer = config.instruction->usesTensorMemory();
  // Loaders that unpack take all that the consumers can spare.
  if (const int taken = roundDown(sums + kAmple);
      others > 1 && taken != even && taken + kIssuer <= 2 * even)
    return RegisterShares{taken, 2 * even - taken};
  if (even >= std::min(kMost, sums + (issuer ? kAmple : kEnough)))
    return std::nullopt;
  const int least = issuer ? kIssuer : kProducer, all = even * (teams + others);
  const int most = std::min(kMost, roundDown((all - others * least) / teams));
  if (!loaders)
    return RegisterShares{most, least};
  const int taken = std::min(most, roundDown(sums + kAmple + (issuer ? beside : 0)));
  return RegisterShares{taken, std::min(even, roundDown((all - teams * taken) / others))};
}
