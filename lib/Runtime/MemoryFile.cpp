//===- MemoryFile.cpp - Bytes with a path, on no disk ---------------------===//

#include "gg/Runtime/MemoryFile.h"

#include <cerrno>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>

using namespace gg;

Result<std::unique_ptr<MemoryFile>> MemoryFile::create(std::string_view contents) {
  auto failure = [] {
    return Status{GG_INTERNAL,
                  "cannot make a file in memory: " + std::generic_category().message(errno)};
  };
  const int descriptor = memfd_create("gg", MFD_CLOEXEC);
  if (descriptor < 0)
    return failure();
  auto file = std::make_unique<MemoryFile>(descriptor);
  while (!contents.empty()) {
    const ssize_t written = write(descriptor, contents.data(), contents.size());
    if (written < 0)
      return failure();
    contents.remove_prefix(written);
  }
  return file;
}

MemoryFile::~MemoryFile() { close(descriptor); }
