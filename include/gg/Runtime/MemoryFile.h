//===- MemoryFile.h - Bytes with a path, on no disk -------------*- C++ -*-===//

#ifndef GG_RUNTIME_MEMORYFILE_H
#define GG_RUNTIME_MEMORYFILE_H

#include "gg/Runtime/Status.h"

#include <memory>
#include <string_view>

namespace gg {

/// For linkers and loaders in this process that only take a path. It needs no writable folder.
class MemoryFile {
public:
  static Result<std::unique_ptr<MemoryFile>> create(std::string_view contents);
  explicit MemoryFile(int descriptor) : descriptor(descriptor) {}
  MemoryFile(const MemoryFile &) = delete;
  MemoryFile &operator=(const MemoryFile &) = delete;
  ~MemoryFile();

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor); }

private:
  int descriptor;
};

} // namespace gg

#endif // GG_RUNTIME_MEMORYFILE_H
