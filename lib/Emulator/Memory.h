//===- Memory.h - What a kernel may read and write --------------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_MEMORY_H
#define GG_LIB_EMULATOR_MEMORY_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gg::emulator {

/// A byte that makes a NaN in every floating-point type.
constexpr int kPoison = 0xff;

/// Where the shared array starts in its 32-bit address space. It is not 0, so that an address that
/// left the array's own out is caught.
constexpr uint32_t kSharedBase = 1 << 20;
/// Generic addresses show shared memory from here on. No host address is this high.
constexpr uint64_t kSharedWindow = uint64_t(1) << 62;

/// The bytes of a strided tensor's elements, without the gaps between them.
class View {
public:
  /// Strides are counted in bytes.
  struct Dimension {
    int64_t size, stride;
  };

  View(std::string name, const void *data, int64_t elementBytes, std::vector<Dimension> shape,
       bool writable);

  bool contains(uint64_t address, int bytes) const;
  /// How far the address is from the first and the last element; 0 between them.
  uint64_t distance(uint64_t address) const;

  std::string name;
  uint64_t base;
  bool writable;

private:
  bool contains(size_t dim, int64_t offset, int bytes) const;

  /// Adjacent bytes, repeated along `dims`.
  int64_t run;
  /// Longest stride first.
  std::vector<Dimension> dims;
  /// `spans[d]` is the distance from the first byte to the end of the last, within `dims[d...]`.
  std::vector<int64_t> spans;
};

class GlobalMemory {
public:
  explicit GlobalMemory(std::vector<View> views) : views(std::move(views)) {}

  bool allows(uint64_t address, int bytes, bool write);
  /// Why it does not.
  std::string explain(uint64_t address, int bytes) const;

private:
  std::vector<View> views;
  size_t recent = 0;
};

/// A block's shared memory. It remembers which waves touched each byte since the last barrier, so
/// a race is found whatever the order in which the waves run.
class SharedMemory {
public:
  /// An earlier access by another wave that nothing orders with this one.
  struct Race {
    bool withWrite;
  };

  explicit SharedMemory(size_t bytes) : data(bytes), writers(bytes), readers(bytes) {}

  size_t size() const { return data.size(); }
  char *at(uint32_t offset) { return &data[offset]; }

  void poison();
  void passBarrier();

  std::optional<Race> read(int wave, uint32_t offset, int bytes);
  /// Waves may write the same value to one place. A null `value` writes poison.
  std::optional<Race> write(int wave, uint32_t offset, int bytes, const char *value);

private:
  std::vector<char> data;
  /// For each byte: 0, one wave's number plus 1, or all bits for several waves.
  std::vector<uint8_t> writers, readers;
};

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_MEMORY_H
