//===- Block.h - Lanes, waves and their meeting points ----------*- C++ -*-===//
//
// One lane runs at a time. It goes on until it needs the rest of its wave, and then hands over to
// the next lane; the last to arrive does the wave's work. A wave goes on until it meets a barrier.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_EMULATOR_BLOCK_H
#define GG_LIB_EMULATOR_BLOCK_H

#include "Fiber.h"
#include "Memory.h"

#include "gg/Emulator/Emulator.h"

#include "llvm/ADT/DenseMap.h"

#include <cstring>
#include <random>

namespace gg::emulator {

class Block;

/// The most that one instruction's operands, or its result, may weigh.
constexpr int kMailboxBytes = 256;

/// A cp.async that has not landed.
struct AsyncCopy {
  uint32_t address;
  int bytes;
  int group;
  char value[16];
};

/// A lane that fails is never resumed, so what runs on its stack must not own anything.
struct Lane {
  /// The kernel packs an instruction's operands here, each at a multiple of 4 bytes, and finds the
  /// result here. It comes first, so that the kernel needs no other knowledge of this type.
  alignas(16) char mailbox[kMailboxBytes];

  Fiber fiber;
  Block *block;
  /// In the block, and in the wave.
  int thread, index;
  int wave;
  /// The instruction that it is at.
  int site;

  /// It has used shared memory since its last fence.
  bool unfenced;
  /// It is between the two halves of a split barrier.
  bool signalled;
  std::vector<AsyncCopy> copies;
  int committedGroups;

  template <typename T>
  T operand(int offset = 0) const {
    T value;
    std::memcpy(&value, mailbox + offset, sizeof(T));
    return value;
  }
  template <typename T>
  void setResult(T value, int offset = 0) {
    std::memcpy(mailbox + offset, &value, sizeof(T));
  }

  /// Waits until the whole wave is at this site. One lane then calls `work` for all.
  void meetWave(void (*work)(llvm::MutableArrayRef<Lane> wave, int bytes), int bytes = 0);
  void meetBlock();

  const char *readShared(uint32_t address, int bytes, int alignment);
  /// A null `value` writes poison.
  void writeShared(uint32_t address, int bytes, int alignment, const char *value);
  char *global(uint64_t address, int bytes, int alignment, bool write);

  /// Ends the launch with an error.
  [[noreturn]] __attribute__((format(printf, 2, 3))) void fail(const char *format, ...);

private:
  friend class Block;
  bool arrive();
  uint32_t sharedOffset(uint32_t address, int bytes, int alignment, bool write);
};

/// Runs the blocks of a launch, one after another.
class Block {
public:
  using Entry = void (*)(const void *arguments, void *lane);

  Block(const LaunchPlan &plan, int waveLanes, Entry entry, const void *arguments,
        GlobalMemory memory, const RunOptions &options);

  /// Each lane gets `stackBytes` of `stacks`.
  llvm::Error run(int blocks, char *stacks, size_t stackBytes);

  int index = 0;
  /// AMD's buffer resources, as base and size. Host pointers have no room for one, so the kernel
  /// holds its place in this list.
  std::vector<std::pair<uint64_t, uint64_t>> resources;
  llvm::DenseMap<std::pair<uint64_t, uint64_t>, size_t> resourcePlaces;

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
  SharedMemory shared;
  int waveLanes;
  std::vector<Lane> lanes;
  Fiber scheduler;
  std::string failure;
};

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_BLOCK_H
