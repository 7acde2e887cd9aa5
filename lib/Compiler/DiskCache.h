//===- DiskCache.h - Kernels that outlive their process ---------*- C++ -*-===//

#ifndef GG_LIB_COMPILER_DISKCACHE_H
#define GG_LIB_COMPILER_DISKCACHE_H

#include "gg/Compiler/Compiler.h"

namespace gg {

/// A digest of everything that shapes a request's code. Empty if this build has no identity.
/// It must run inside `isolate`, as it holds a lock of the loader that a fork would leave taken.
std::string cacheKey(const CompileRequest &request);

/// The cache's folder, with one file for each key. It needs no lock: a file appears whole, by a
/// rename, and writers of one key write the same bytes. Trouble is a miss and one warning.
class DiskCache {
public:
  /// Opens the folder that the environment names, and creates it if need be.
  DiskCache();
  DiskCache(const DiskCache &) = delete;
  DiskCache &operator=(const DiskCache &) = delete;
  ~DiskCache();

  std::optional<Artifact> load(llvm::StringRef key) const;
  void store(llvm::StringRef key, const Artifact &artifact) const;

private:
  Status open();
  Status write(const std::string &name, llvm::StringRef contents) const;
  void prune() const;
  void warn(const Status &status) const;

  std::string path;
  /// Files are opened relative to this, so they are in the folder that was found safe.
  int folder = -1;
  uint64_t maxBytes = 0;
};

} // namespace gg

#endif // GG_LIB_COMPILER_DISKCACHE_H
