//===- Lane.cpp - How a lane waits for others, and reaches memory ---------===//

#include "Block.h"
#include "Operations.h"

#include <cstdarg>
#include <cstdio>

using namespace gg::emulator;

namespace {

/// The site of a lane that has left the kernel.
constexpr int kFinished = -1;

const char *verb(bool write) { return write ? "writes" : "reads"; }

/// The block that an address names by its rank; null if it names none.
Block *findByRank(const Cluster &cluster, uint32_t address) {
  const uint32_t rank = (address >> 24) - kFirstRank;
  return rank < cluster.blocks.size() ? cluster.blocks[rank].get() : nullptr;
}

} // namespace

void Lane::fail(const char *format, ...) {
  char text[512];
  int prefix = std::snprintf(text, sizeof(text), "lane %d of wave %d of block %d ", index,
                             thread / int(wave->lanes.size()), block->index);
  va_list values;
  va_start(values, format);
  std::vsnprintf(text + prefix, sizeof(text) - prefix, format, values);
  va_end(values);
  block->cluster.failure = text;
  fiber.switchTo(block->cluster.scheduler);
  __builtin_unreachable();
}

void Lane::suspend() {
  wave->ready &= ~(uint64_t(1) << index);
  fiber.switchTo(wave->ready != 0 ? wave->lanes[llvm::countr_zero(wave->ready)].fiber
                                  : block->cluster.scheduler);
}

/// True for the last lane, at once. The others return when they are woken.
bool Lane::arrive() {
  if (wave->arrived++ == 0)
    wave->first = this;
  if (const int first = wave->first->site; site != first)
    fail("diverges: it %s while lane %d %s",
         site == kFinished ? "leaves the kernel" : "is at an instruction for the whole wave",
         wave->first->index,
         first == kFinished  ? "has left the kernel"
         : site == kFinished ? "is at an instruction for the whole wave"
                             : "is at another");
  if (size_t(wave->arrived) < wave->lanes.size()) {
    suspend();
    return false;
  }
  wave->arrived = 0;
  return true;
}

void Lane::meetWave(void (*work)(llvm::MutableArrayRef<Lane>, int), int bytes) {
  if (!arrive())
    return;
  work(wave->lanes, bytes);
  wave->wakeAll();
  fiber.switchTo(wave->lanes.front().fiber);
}

void Lane::meet(Barrier &barrier, int threads) {
  if (!arrive())
    return;
  wave->publish(barrier.clock);
  barrier.waiting.push_back(wave);
  if (barrier.waiting.size() * wave->lanes.size() >= size_t(threads)) {
    for (WaveState *waiter : barrier.waiting) {
      waiter->clock.join(barrier.clock);
      waiter->wakeAll();
    }
    barrier.waiting.clear();
    barrier.clock.clear();
    // Without mbarriers no work is in flight that the barrier would not order.
    if (size_t(threads) == block->lanes.size() && block->mbarriers.empty() && !block->tensor)
      block->shared.settle();
  } else {
    wave->ready = 0;
  }
  fiber.switchTo(block->cluster.scheduler);
}

void Lane::meetBlock() { meet(block->barriers[0], int(block->lanes.size())); }

void Lane::takeSignal() {
  if (!std::exchange(signalled, false))
    fail("deadlocks: it waits at a barrier that it has not signalled");
}

void Lane::finish() {
  site = kFinished;
  if (bulkStores.isBusy(wave->clock))
    fail("leaves the kernel while a bulk store reads shared memory");
  arrive();
  wave->finished = true;
  if (block->hasLeft() && block->tensor && block->tensor->allocated.any())
    fail("leaves the kernel, and its block has not freed its tensor memory");
  if (block->hasLeft() && !block->hasAwaitedVisitors())
    fail("races: it leaves the kernel while another block may reach into its shared memory");
  suspend();
}

Block &Lane::ownerOf(uint32_t address) {
  Block *owner = findByRank(block->cluster, address);
  if (!owner || owner == block)
    return *block;
  if (owner->hasLeft())
    fail("races: it reaches into the shared memory of block %d, which has left", owner->index);
  owner->visitors[wave] = wave->now;
  return *owner;
}

uint32_t Lane::sharedOffset(uint32_t address, int bytes, int alignment, bool write, Stamp async) {
  const uint32_t offset =
      (findByRank(block->cluster, address) ? toOwnAddress(address) : address) - kSharedBase;
  if (uint64_t(offset) + bytes > block->shared.size())
    fail("%s %d bytes outside shared memory, at byte %d of %zu", verb(write), bytes,
         int32_t(offset), block->shared.size());
  if (offset & (alignment - 1))
    fail("%s %d bytes at byte %u of shared memory, which is not aligned to %d", verb(write), bytes,
         offset, alignment);
  if (signalled)
    fail("%s shared memory between a barrier's signal and its wait", verb(write));
  if (block->cluster.options.observer && async.time == 0)
    block->cluster.options.observer({site, thread, offset, bytes, write});
  unfenced = true;
  return offset;
}

const char *Lane::readShared(uint32_t address, int bytes, int alignment, Stamp async) {
  const uint32_t offset = sharedOffset(address, bytes, alignment, false, async);
  SharedMemory &shared = ownerOf(address).shared;
  if (shared.read(async.time != 0 ? async : wave->now, wave->clock, offset, bytes))
    fail("races: it reads byte %u of shared memory, and nothing orders that after its last write",
         offset);
  if (async.time != 0 && !shared.isFenced(wave->clock, offset, bytes))
    fail("reads byte %u of shared memory asynchronously, with no proxy fence after its last write",
         offset);
  return shared.at(offset);
}

void Lane::writeShared(uint32_t address, int bytes, int alignment, const char *value, Stamp async) {
  const uint32_t offset = sharedOffset(address, bytes, alignment, true, async);
  SharedMemory &shared = ownerOf(address).shared;
  if (auto race =
          shared.write(async.time != 0 ? async : wave->now, wave->clock, offset, bytes, value))
    fail("races: it writes byte %u of shared memory, and nothing orders that after its last %s",
         offset, race->withWrite ? "write" : "read");
}

void Lane::start(const AsyncCopy &copy) {
  writeShared(copy.address, copy.bytes, copy.bytes, nullptr);
  copies.push_back(copy);
}

void Lane::awaitCopies(int pending) {
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group < committedGroups - pending; ++copy)
    writeShared(copy->address, copy->bytes, copy->bytes, copy->value);
  copies.erase(copies.begin(), copy);
}

char *Lane::global(uint64_t address, int bytes, int alignment, bool write) {
  Cluster &cluster = block->cluster;
  if (!cluster.memory.allows(address, bytes, write)) {
    cluster.failure = cluster.memory.explain(address, bytes);
    fail("%s %d bytes %s", verb(write), bytes, cluster.failure.c_str());
  }
  if (address & (alignment - 1))
    fail("%s %d bytes at an address that is not aligned to %d", verb(write), bytes, alignment);
  return reinterpret_cast<char *>(address); // NOLINT(performance-no-int-to-ptr)
}

const char *gg::emulator::load(Lane &lane, int site, int bytes, int alignment, uint64_t address) {
  lane.site = site;
  if (address >> 32 == kSharedWindow >> 32)
    return lane.readShared(uint32_t(address), bytes, alignment);
  return lane.global(address, bytes, alignment, false);
}

void gg::emulator::store(Lane &lane, int site, int bytes, int alignment, uint64_t address) {
  lane.site = site;
  if (address >> 32 == kSharedWindow >> 32)
    lane.writeShared(uint32_t(address), bytes, alignment, lane.mailbox);
  else
    std::memcpy(lane.global(address, bytes, alignment, true), lane.mailbox, bytes);
}

void gg::emulator::require(Lane &lane, int holds, const char *otherwise) {
  if (!holds)
    lane.fail("%s", otherwise);
}
