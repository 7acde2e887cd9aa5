//===- SharedMemory.h - A block's memory, and races on it -------*- C++ -*-===//
//
// Vector clocks say which accesses a synchronisation has ordered, so a race is found whatever the
// order in which the waves run, and asynchronous work can be done when it is issued.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_EMULATOR_SHAREDMEMORY_H
#define GG_LIB_EMULATOR_SHAREDMEMORY_H

#include "llvm/ADT/DenseMap.h"

#include <optional>
#include <vector>

namespace gg::emulator {

/// A byte that makes a NaN in every floating-point type.
constexpr int kPoison = 0xff;

/// Where the shared array starts in its 32-bit address space. It is not 0, so that an address that
/// left the array's own out is caught.
constexpr uint32_t kSharedBase = 1 << 20;
/// The top byte of an address is 0 in the block's own memory, or this plus a block's rank.
constexpr uint32_t kFirstRank = 0xc0;
/// Generic addresses show shared memory from here on. No host address is this high.
constexpr uint64_t kSharedWindow = uint64_t(1) << 62;

/// When an access was made, from time 1 on. An agent is a wave, or a queue of asynchronous work.
struct Stamp {
  uint32_t agent = 0, time = 0;
  /// Of a bulk copy's write. Any other needs a proxy fence before asynchronous work reads it.
  bool bulk = false;

  bool operator==(Stamp other) const {
    return agent == other.agent && time == other.time && bulk == other.bulk;
  }
};

/// The latest time of each agent that is known to have passed.
class Clock {
public:
  bool follows(Stamp stamp) const {
    return stamp.agent < times.size() && stamp.time <= times[stamp.agent].passed;
  }
  /// Whether a proxy fence is known to lie between the stamp and now.
  bool followsFenced(Stamp stamp) const {
    return stamp.agent < times.size() && stamp.time <= times[stamp.agent].fenced;
  }
  void pass(Stamp stamp);
  void fence();
  void join(const Clock &other);
  void clear() { times.clear(); }

private:
  struct Times {
    uint32_t passed = 0, fenced = 0;
  };
  std::vector<Times> times;
};

class SharedMemory {
public:
  /// An earlier access that nothing orders with this one.
  struct Race {
    bool withWrite;
  };

  explicit SharedMemory(size_t bytes) : data(bytes), marks(bytes) {}

  size_t size() const { return data.size(); }
  char *at(uint32_t offset) { return &data[offset]; }

  void poison();
  /// Every access so far is ordered before all that will come, so their records may go.
  void settle();

  /// The access follows what `clock` has passed.
  std::optional<Race> read(Stamp stamp, const Clock &clock, uint32_t offset, int bytes);
  /// Whether bulk copies and warp groups' products can see the last writes of these bytes.
  bool isFenced(const Clock &clock, uint32_t offset, int bytes) const;
  /// Agents may write the same value to one place. A null `value` writes poison.
  std::optional<Race> write(Stamp stamp, const Clock &clock, uint32_t offset, int bytes,
                            const char *value);

private:
  /// A set of stamps is its last link's place in `links`. The empty one is 0.
  using Set = uint32_t;
  struct Link {
    Set rest;
    Stamp stamp;
  };
  /// A byte's last writes, and its reads since.
  struct Marks {
    Set writers, readers;
  };

  void forget();
  Set with(Set set, Stamp stamp);
  bool precedes(Set set, const Clock &clock) const;
  template <typename Update>
  std::optional<Race> updateMarks(uint32_t offset, int bytes, Update update);

  std::vector<char> data;
  std::vector<Marks> marks;
  std::vector<Link> links;
  llvm::DenseMap<std::tuple<Set, uint32_t, uint32_t>, Set> known;
  /// What `with` gave last.
  Set recent = 0;
};

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_SHAREDMEMORY_H
