//===- Mbarriers.cpp - Barriers in shared memory --------------------------===//

#include "Hopper.h"

using namespace gg::emulator;

namespace {

constexpr int kMbarrierBytes = 8;
constexpr int kMostPending = (1 << 20) - 1;

void arrive(Lane &lane, int count, int expectedBytes) {
  Mbarrier &barrier = mbarrierAt(lane, lane.operand<uint32_t>());
  lane.wave->publish(barrier.arrived);
  countOn(lane, barrier, count, -expectedBytes);
}

} // namespace

/// Its bytes are written here and read by each use, so a use that does not follow this is a race.
void gg::emulator::initMbarrier(Lane &lane, int) {
  const auto address = lane.operand<uint32_t>();
  lane.writeShared(address, kMbarrierBytes, kMbarrierBytes, nullptr);
  Mbarrier &barrier = lane.block->mbarriers[address] = {};
  barrier.ended = {lane.block->cluster.addAgent(), 0};
  barrier.expected = barrier.pending = lane.operand<int>(8);
}

void gg::emulator::invalidateMbarrier(Lane &lane, int) {
  mbarrierAt(lane, lane.operand<uint32_t>());
  lane.block->mbarriers.erase(lane.operand<uint32_t>());
}

Mbarrier &gg::emulator::mbarrierAt(Lane &lane, uint32_t address) {
  lane.readShared(address, kMbarrierBytes, kMbarrierBytes);
  std::map<uint32_t, Mbarrier> &all = lane.ownerOf(address).mbarriers;
  const auto found = all.find(toOwnAddress(address));
  if (found == all.end())
    lane.fail("uses an mbarrier at byte %u of shared memory, which nothing has initialised",
              toOwnAddress(address) - kSharedBase);
  return found->second;
}

void gg::emulator::countOn(Lane &lane, Mbarrier &barrier, int arrivals, int bytes) {
  barrier.pending -= arrivals;
  barrier.pendingBytes -= bytes;
  if (barrier.pending < 0)
    lane.fail("arrives at an mbarrier whose phase expects no more arrivals");
  if (std::abs(barrier.pendingBytes) > kMostPending)
    lane.fail("overflows an mbarrier's count of bytes");
  if (barrier.pending != 0 || barrier.pendingBytes != 0)
    return;
  barrier.pending = barrier.expected;
  barrier.ended = barrier.current();
  barrier.published = barrier.arrived;
  barrier.published.pass(barrier.ended);
  for (const Lane *waiter : barrier.waiting)
    waiter->wake();
  barrier.waiting.clear();
}

void gg::emulator::arriveOnce(Lane &lane, int) { arrive(lane, 1, 0); }
void gg::emulator::arriveWithCount(Lane &lane, int) { arrive(lane, lane.operand<int>(8), 0); }
void gg::emulator::arriveExpectingBytes(Lane &lane, int) { arrive(lane, 1, lane.operand<int>(8)); }

/// The phase cannot end before the lane's copies have landed.
void gg::emulator::arriveAfterCopies(Lane &lane, int) {
  const Stamp landing = mbarrierAt(lane, lane.operand<uint32_t>()).current();
  for (const AsyncCopy &copy : lane.copies)
    lane.writeShared(copy.address, copy.bytes, copy.bytes, copy.value, landing);
  lane.copies.clear();
}

/// It never gives up, so a kernel that would spin for ever deadlocks.
void gg::emulator::awaitParity(Lane &lane, int) {
  Mbarrier &barrier = mbarrierAt(lane, lane.operand<uint32_t>());
  while (barrier.ended.time % 2 == lane.operand<uint32_t>(8) % 2) {
    barrier.waiting.push_back(&lane);
    lane.suspend();
  }
  if (!lane.wave->clock.follows(barrier.ended))
    lane.wave->clock.join(barrier.published);
  lane.setResult(true);
}
