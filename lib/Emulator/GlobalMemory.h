//===- GlobalMemory.h - What a kernel may read and write --------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_GLOBALMEMORY_H
#define GG_LIB_EMULATOR_GLOBALMEMORY_H

#include <cstdint>
#include <string>
#include <vector>

namespace gg::emulator {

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

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_GLOBALMEMORY_H
