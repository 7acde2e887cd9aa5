//===- Block.h - Lanes, waves and their meeting points ----------*- C++ -*-===//
//
// One lane runs at a time. It goes on until it has to wait, and then hands over to the first lane
// of its wave that is ready; the last to arrive at an instruction for the whole wave does its work.
// A wave goes on until all of its lanes wait.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_EMULATOR_BLOCK_H
#define GG_LIB_EMULATOR_BLOCK_H

#include "Fiber.h"
#include "GlobalMemory.h"
#include "SharedMemory.h"

#include "gg/Emulator/Emulator.h"

#include <bitset>
#include <cstring>
#include <map>
#include <random>

namespace gg::emulator {

struct Block;
class Cluster;
struct Lane;

/// The most that one instruction's operands, or its result, may weigh.
constexpr int kMailboxBytes = 528;
/// The most operands that inline assembly may have.
constexpr int kAssemblyOperands = 320;

/// A cp.async, or a direct load, that has not landed.
struct AsyncCopy {
  uint32_t address;
  int bytes;
  int group;
  char value[16];
};

/// Asynchronous work that is committed in groups, and done once a wait has covered its group.
class GroupQueue {
public:
  /// The stamp of work that is issued now.
  Stamp issue(Cluster &cluster);
  void commit() { ++committed; }
  void wait(Clock &clock, uint32_t pending) const;
  bool isBusy(const Clock &clock) const { return last.time != 0 && !clock.follows(last); }

private:
  uint32_t committed = 0;
  Stamp last;
};

struct WaveState {
  /// Gives what the wave has done so far to those who will learn of `to`.
  void publish(Clock &to);
  void wakeAll() { ready = ~uint64_t(0) >> (64 - lanes.size()); }

  llvm::MutableArrayRef<Lane> lanes;
  /// A bit for each lane that can run.
  uint64_t ready = 0;
  /// The lanes that wait for the others, and the first of them.
  int arrived = 0;
  const Lane *first = nullptr;
  bool finished = false;

  Stamp now;
  Clock clock;
  GroupQueue products;

  /// What its accesses to tensor memory follow. Only a fence joins this and `clock`.
  Clock tensorClock;
  GroupQueue tensorLoads, tensorStores;
};

struct Barrier {
  std::vector<WaveState *> waiting;
  Clock clock;
};

/// Hopper's barrier in shared memory. Its agent stands for the copies that complete on it, and its
/// time counts the phases that have ended.
struct Mbarrier {
  /// What is stamped so is done when the current phase ends.
  Stamp current() const { return {ended.agent, ended.time + 1}; }

  Stamp ended;
  int expected = 0, pending = 0, pendingBytes = 0;
  /// What all arrivals have published, and those of the phases that have ended.
  Clock arrived, published;
  std::vector<Lane *> waiting;
};

/// A lane that fails is never resumed, so what runs on its stack must not own anything.
struct Lane {
  /// The kernel packs an instruction's operands here, each at a multiple of 4 bytes, and finds the
  /// result here. It comes first, so that the kernel needs no other knowledge of this type.
  alignas(16) char mailbox[kMailboxBytes];

  Fiber fiber;
  Block *block;
  WaveState *wave;
  /// In the block, and in the wave.
  int thread, index;
  /// The instruction that it is at.
  int site;

  /// It has used shared memory since its last fence.
  bool unfenced;
  /// It is between the two halves of a split barrier.
  bool signalled;
  std::vector<AsyncCopy> copies;
  int committedGroups;
  GroupQueue bulkStores;

  /// The operands of inline assembly, by their numbers.
  uint64_t registers[kAssemblyOperands];

  template <typename T>
  T operand(int offset = 0) const {
    T value;
    std::memcpy(static_cast<void *>(&value), mailbox + offset, sizeof(T));
    return value;
  }
  template <typename T>
  void setResult(T value, int offset = 0) {
    std::memcpy(mailbox + offset, &value, sizeof(T));
  }

  /// Waits until the whole wave is at this site. One lane then calls `work` for all.
  void meetWave(void (*work)(llvm::MutableArrayRef<Lane> wave, int bytes), int bytes = 0);
  /// Waits until `threads` have come to the barrier.
  void meet(Barrier &barrier, int threads);
  void meetBlock();
  /// Ends the signal of a split barrier, as the lane begins to wait at it.
  void takeSignal();
  void finish();
  /// Lets others run, until one calls `wake`.
  void suspend();
  void wake() const { wave->ready |= uint64_t(1) << index; }

  /// The block in whose shared memory an address lies.
  Block &ownerOf(uint32_t address);
  /// Asynchronous work has a stamp of its own.
  const char *readShared(uint32_t address, int bytes, int alignment, Stamp async = {});
  /// A null `value` writes poison.
  void writeShared(uint32_t address, int bytes, int alignment, const char *value, Stamp async = {});
  /// Its place holds poison until a wait leaves fewer groups pending than follow it.
  void start(const AsyncCopy &copy);
  void awaitCopies(int pending);
  char *global(uint64_t address, int bytes, int alignment, bool write);

  /// Ends the launch with an error.
  [[noreturn]] __attribute__((format(printf, 2, 3))) void fail(const char *format, ...);

private:
  bool arrive();
  uint32_t sharedOffset(uint32_t address, int bytes, int alignment, bool write, Stamp async);
};

/// The address of the same byte as its block sees it, and as any block of the cluster does.
inline uint32_t toOwnAddress(uint32_t address) { return address & 0xffffff; }
inline uint32_t toClusterAddress(uint32_t address, uint32_t rank) {
  return toOwnAddress(address) | (kFirstRank + rank) << 24;
}

/// Blackwell's, of words. An address is `lane << 16 | column`.
struct TensorMemory {
  static constexpr int kLanes = 128, kColumns = 512;

  SharedMemory words{size_t(4) * kLanes * kColumns};
  std::bitset<kColumns> allocated;
  bool mayAllocate = true;
  /// The blocks for which its tcgen05 work: all of a kernel's must agree.
  int group = 0;
};

struct Block {
  Block(Cluster &cluster, const LaunchPlan &plan, int waveLanes);
  Block(const Block &) = delete;

  /// Makes it block `number` of the launch, with nothing left of an earlier one.
  void reset(int number);
  int countFinishedWaves() const;
  bool hasLeft() const { return size_t(countFinishedWaves()) == waves.size(); }
  bool hasAwaitedVisitors() const;

  Cluster &cluster;
  int index = 0;
  /// When its first wave began.
  Stamp started;
  std::vector<Lane> lanes;
  std::vector<WaveState> waves;
  SharedMemory shared;
  /// From its first allocation on.
  std::optional<TensorMemory> tensor;
  std::array<Barrier, 16> barriers;
  /// By their own addresses.
  std::map<uint32_t, Mbarrier> mbarriers;
  /// When each wave of another block last reached into this one's memory.
  std::map<const WaveState *, Stamp> visitors;

  /// AMD's buffer resources, as base and size. Host pointers have no room for one, so the kernel
  /// holds its place in this list.
  std::vector<std::pair<uint64_t, uint64_t>> resources;
  llvm::DenseMap<std::pair<uint64_t, uint64_t>, size_t> resourcePlaces;
};

/// Blocks that run together. It takes the place of each of a launch's clusters in turn.
class Cluster {
public:
  using Entry = void (*)(const void *arguments, void *lane);

  Cluster(const LaunchPlan &plan, int waveLanes, Entry entry, const void *arguments,
          GlobalMemory memory, const RunOptions &options);

  /// Each lane gets `stackBytes` of `stacks`.
  llvm::Error run(int launchBlocks, char *stacks, size_t stackBytes);

  uint32_t addAgent() { return agents++; }

  std::vector<std::unique_ptr<Block>> blocks;
  Barrier barrier;

private:
  friend struct Lane;
  static void runLane(void *lane);
  void runWaves();
  std::vector<int> order(int count);

  Entry entry;
  const void *arguments;
  const RunOptions &options;
  std::mt19937_64 random;

  GlobalMemory memory;
  uint32_t agents = 0;
  Fiber scheduler;
  std::string failure;
};

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_BLOCK_H
