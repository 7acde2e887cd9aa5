//===- Block.cpp - Lanes, waves and their meeting points ------------------===//

#include "Block.h"
#include "Operations.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <numeric>

using namespace gg::emulator;

namespace {

/// The site of a lane that has left the kernel.
constexpr int kFinished = -1;

const char *verb(bool write) { return write ? "writes" : "reads"; }

} // namespace

void Lane::fail(const char *format, ...) {
  char text[512];
  int prefix = std::snprintf(text, sizeof(text), "lane %d of wave %d of block %d ", index, wave,
                             block->index);
  va_list values;
  va_start(values, format);
  std::vsnprintf(text + prefix, sizeof(text) - prefix, format, values);
  va_end(values);
  block->failure = text;
  fiber.switchTo(block->scheduler);
  __builtin_unreachable();
}

/// True for the last lane, at once. The others return when the wave goes on.
bool Lane::arrive() {
  int first = this[-index].site;
  if (site != first)
    fail("diverges: it %s while lane 0 %s",
         site == kFinished ? "leaves the kernel" : "is at an instruction for the whole wave",
         first == kFinished  ? "has left the kernel"
         : site == kFinished ? "is at an instruction for the whole wave"
                             : "is at another");
  if (index + 1 == block->waveLanes)
    return true;
  fiber.switchTo(this[1].fiber);
  return false;
}

void Lane::meetWave(void (*work)(llvm::MutableArrayRef<Lane>, int), int bytes) {
  if (!arrive())
    return;
  Lane *first = this - index;
  work({first, this + 1}, bytes);
  fiber.switchTo(first->fiber);
}

void Lane::meetBlock() {
  if (arrive())
    fiber.switchTo(block->scheduler);
}

uint32_t Lane::sharedOffset(uint32_t address, int bytes, int alignment, bool write) {
  uint32_t offset = address - kSharedBase;
  if (uint64_t(offset) + bytes > block->shared.size())
    fail("%s %d bytes outside shared memory, at byte %d of %zu", verb(write), bytes,
         int32_t(offset), block->shared.size());
  if (offset & (alignment - 1))
    fail("%s %d bytes at byte %u of shared memory, which is not aligned to %d", verb(write), bytes,
         offset, alignment);
  if (signalled)
    fail("%s shared memory between a barrier's signal and its wait", verb(write));
  if (block->options.observer)
    block->options.observer({site, thread, offset, bytes, write});
  unfenced = true;
  return offset;
}

const char *Lane::readShared(uint32_t address, int bytes, int alignment) {
  uint32_t offset = sharedOffset(address, bytes, alignment, false);
  if (block->shared.read(wave, offset, bytes))
    fail("races: it reads byte %u of shared memory, which another wave wrote with no barrier since",
         offset);
  return block->shared.at(offset);
}

void Lane::writeShared(uint32_t address, int bytes, int alignment, const char *value) {
  uint32_t offset = sharedOffset(address, bytes, alignment, true);
  if (auto race = block->shared.write(wave, offset, bytes, value))
    fail("races: it writes byte %u of shared memory, which another wave %s with no barrier since",
         offset, race->withWrite ? "wrote" : "read");
}

char *Lane::global(uint64_t address, int bytes, int alignment, bool write) {
  if (!block->memory.allows(address, bytes, write)) {
    block->failure = block->memory.explain(address, bytes);
    fail("%s %d bytes %s", verb(write), bytes, block->failure.c_str());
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

Block::Block(const LaunchPlan &plan, int waveLanes, Entry entry, const void *arguments,
             GlobalMemory memory, const RunOptions &options)
    : entry(entry), arguments(arguments), options(options), random(options.seed),
      memory(std::move(memory)), shared(plan.sharedBytes), waveLanes(waveLanes),
      lanes(plan.threads) {
  for (int thread = 0; thread < plan.threads; ++thread) {
    Lane &lane = lanes[thread];
    lane.block = this;
    lane.thread = thread;
    lane.index = thread % waveLanes;
    lane.wave = thread / waveLanes;
  }
}

void Block::runLane(void *self) {
  Lane &lane = *static_cast<Lane *>(self);
  lane.block->entry(lane.block->arguments, &lane);
  lane.site = kFinished;
  lane.meetBlock();
}

std::vector<int> Block::order(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (options.seed != 0)
    std::shuffle(numbers.begin(), numbers.end(), random);
  return numbers;
}

void Block::runWaves() {
  int waves = int(lanes.size()) / waveLanes;
  for (;;) {
    int finished = 0;
    for (int wave : order(waves)) {
      Lane &first = lanes[size_t(wave) * waveLanes];
      scheduler.switchTo(first.fiber);
      if (!failure.empty())
        return;
      finished += first.site == kFinished;
    }
    if (finished != 0) {
      if (finished != waves)
        failure = "block " + std::to_string(index) + " deadlocks: " + std::to_string(finished) +
                  " of its " + std::to_string(waves) +
                  " waves left the kernel, and the others wait at a barrier";
      return;
    }
    shared.passBarrier();
  }
}

llvm::Error Block::run(int blocks, char *stacks, size_t stackBytes) {
  for (int next : order(blocks)) {
    index = next;
    shared.poison();
    resources.clear();
    resourcePlaces.clear();
    for (Lane &lane : lanes) {
      lane.unfenced = lane.signalled = false;
      lane.copies.clear();
      lane.committedGroups = 0;
      lane.fiber.start(stacks + lane.thread * stackBytes, stackBytes, runLane, &lane);
    }
    runWaves();
    if (!failure.empty())
      return llvm::createStringError(failure);
  }
  return llvm::Error::success();
}
