//===- SharedMemory.cpp - A block's memory, and races on it ---------------===//

#include "SharedMemory.h"

#include "llvm/ADT/ArrayRef.h"

#include <algorithm>
#include <cstring>

using namespace gg::emulator;

void Clock::pass(Stamp stamp) {
  if (times.size() <= stamp.agent)
    times.resize(stamp.agent + 1);
  times[stamp.agent].passed = std::max(times[stamp.agent].passed, stamp.time);
}

void Clock::fence() {
  for (Times &agent : times)
    agent.fenced = agent.passed;
}

void Clock::join(const Clock &other) {
  if (times.size() < other.times.size())
    times.resize(other.times.size());
  for (size_t agent = 0; agent < other.times.size(); ++agent)
    times[agent] = {std::max(times[agent].passed, other.times[agent].passed),
                    std::max(times[agent].fenced, other.times[agent].fenced)};
}

void SharedMemory::poison() {
  std::fill(data.begin(), data.end(), char(kPoison));
  forget();
}

void SharedMemory::settle() {
  constexpr size_t kManyLinks = 1 << 14;
  if (links.size() > kManyLinks)
    forget();
}

void SharedMemory::forget() {
  std::fill(marks.begin(), marks.end(), Marks());
  links.assign(1, Link());
  known.clear();
  recent = 0;
}

SharedMemory::Set SharedMemory::with(Set set, Stamp stamp) {
  if (links[set].stamp == stamp)
    return set;
  if (links[recent].rest == set && links[recent].stamp == stamp)
    return recent;
  const auto [entry, added] =
      known.try_emplace({set, 2 * stamp.agent + stamp.bulk, stamp.time}, links.size());
  if (added)
    links.push_back({set, stamp});
  return recent = entry->second;
}

bool SharedMemory::precedes(Set set, const Clock &clock) const {
  while (set != 0 && clock.follows(links[set].stamp))
    set = links[set].rest;
  return set == 0;
}

/// Most accesses find the same marks on all their bytes, and update them as one.
template <typename Update>
std::optional<SharedMemory::Race> SharedMemory::updateMarks(uint32_t offset, int bytes,
                                                            Update update) {
  Marks *first = &marks[offset];
  const int together = std::memcmp(first, first + 1, (bytes - 1) * sizeof(Marks)) == 0 ? bytes : 1;
  for (int byte = 0; byte < bytes; byte += together) {
    Marks updated = first[byte];
    if (const std::optional<Race> race = update(updated, byte, together))
      return race;
    std::fill_n(first + byte, together, updated);
  }
  return std::nullopt;
}

std::optional<SharedMemory::Race> SharedMemory::read(Stamp stamp, const Clock &clock,
                                                     uint32_t offset, int bytes) {
  return updateMarks(offset, bytes, [&](Marks &marked, int, int) -> std::optional<Race> {
    if (!precedes(marked.writers, clock))
      return Race{true};
    marked.readers = with(marked.readers, stamp);
    return std::nullopt;
  });
}

bool SharedMemory::isFenced(const Clock &clock, uint32_t offset, int bytes) const {
  Set checked = 0;
  for (const Marks &marked : llvm::ArrayRef(marks).slice(offset, bytes))
    if (std::exchange(checked, marked.writers) != marked.writers)
      for (Set set = marked.writers; set != 0; set = links[set].rest)
        if (!links[set].stamp.bulk && !clock.followsFenced(links[set].stamp))
          return false;
  return true;
}

std::optional<SharedMemory::Race> SharedMemory::write(Stamp stamp, const Clock &clock,
                                                      uint32_t offset, int bytes,
                                                      const char *value) {
  const std::optional<Race> race =
      updateMarks(offset, bytes, [&](Marks &marked, int byte, int count) -> std::optional<Race> {
        if (!precedes(marked.readers, clock))
          return Race{false};
        const bool ordered = precedes(marked.writers, clock);
        if (!ordered && value && std::memcmp(at(offset + byte), value + byte, count) != 0)
          return Race{true};
        marked = {with(ordered ? 0 : marked.writers, stamp), 0};
        return std::nullopt;
      });
  if (value)
    std::memcpy(at(offset), value, bytes);
  else
    std::memset(at(offset), kPoison, bytes);
  return race;
}
