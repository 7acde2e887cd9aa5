//===- DiskCache.cpp - Kernels that outlive their process -----------------===//
//
// A file is a checksum of its key and of the rest, then the artifact's fields, each after its
// length. The key holds the build's identity, so no other release ever reads it.
//
//===----------------------------------------------------------------------===//

#include "DiskCache.h"

#include "gg/Compiler/Files.h"
#include "gg/Compiler/Warnings.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <dirent.h>
#include <fcntl.h>
#include <random>
#include <sys/stat.h>
#include <unistd.h>

using namespace gg;
using llvm::StringRef;
namespace fs = llvm::sys::fs;

namespace {

constexpr uint32_t kDefaultMegabytes = 512;
constexpr size_t kMaxEntryBytes = size_t(64) << 20;
constexpr size_t kDigestBytes = 32;
constexpr llvm::StringLiteral kSuffix = ".kernel";
constexpr std::string Artifact::*kFields[] = {&Artifact::plan, &Artifact::code, &Artifact::ptx,
                                              &Artifact::log, &Artifact::kernels};

Status lastError() { return invalidArgument(llvm::sys::StrError()); }

std::string checksum(StringRef key, StringRef payload) {
  llvm::BLAKE3 hash;
  hash.update(key);
  hash.update(payload);
  return llvm::toStringRef(hash.final<kDigestBytes>()).str();
}

std::string encode(StringRef key, const Artifact &artifact) {
  std::string payload;
  for (const auto field : kFields) {
    char length[sizeof(uint64_t)];
    llvm::support::endian::write64le(length, (artifact.*field).size());
    payload.append(length, sizeof(length)).append(artifact.*field);
  }
  return checksum(key, payload) + payload;
}

std::optional<Artifact> decode(StringRef key, StringRef contents) {
  StringRef payload = contents.substr(kDigestBytes);
  if (contents.take_front(kDigestBytes) != checksum(key, payload))
    return std::nullopt;
  Artifact artifact;
  for (const auto field : kFields) {
    if (payload.size() < sizeof(uint64_t))
      return std::nullopt;
    const uint64_t length = llvm::support::endian::read64le(payload.data());
    payload = payload.drop_front(sizeof(uint64_t));
    artifact.*field = payload.take_front(length).str();
    payload = payload.substr(length);
  }
  return artifact;
}

/// An entry is code that this process will run, so nobody else may be able to write it.
bool isTrusted(const struct stat &file) {
  return (file.st_uid == geteuid() || file.st_uid == 0) && !(file.st_mode & (S_IWGRP | S_IWOTH));
}

/// An entry, or the temporary file of one. The folder may hold the user's own files too.
bool isOurs(StringRef name) {
  return llvm::all_of(name.take_front(2 * kDigestBytes), llvm::isHexDigit) &&
         name.substr(2 * kDigestBytes).starts_with(kSuffix);
}

} // namespace

DiskCache::DiskCache() {
  if (const Status status = open(); status.failed()) {
    warn(status);
    if (folder >= 0)
      close(std::exchange(folder, -1));
  }
}

DiskCache::~DiskCache() {
  if (folder >= 0)
    close(folder);
}

void DiskCache::warn(const Status &status) const {
  warnOnce(Warning::Cache, "kernels are not cached in '" + path + "': " + status.message +
                               " (GG_CACHE_DIR chooses another folder)");
}

Status DiskCache::open() {
  path = environment("GG_CACHE_DIR").str();
  if (llvm::SmallString<128> base = environment("XDG_CACHE_HOME"); path.empty()) {
    if (base.empty() && llvm::sys::path::home_directory(base))
      base += "/.cache";
    if (base.empty())
      return invalidArgument("the user has no home folder");
    path = (base + "/gg").str();
  }
  uint32_t megabytes = kDefaultMegabytes;
  if (const StringRef limit = environment("GG_CACHE_MAX_MB");
      !limit.empty() && limit.getAsInteger(10, megabytes))
    return invalidArgument("GG_CACHE_MAX_MB is '" + limit.str() + "', not a whole number");
  maxBytes = uint64_t(megabytes) << 20;
  if (maxBytes == 0)
    return {};

  if (const std::error_code error = fs::create_directories(path, true, fs::owner_all))
    return invalidArgument(error.message());
  folder = ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  struct stat status{};
  if (folder < 0 || fstat(folder, &status) != 0)
    return lastError();
  return isTrusted(status) ? Status()
                           : invalidArgument("other users can write to it, so it is not trusted");
}

std::optional<Artifact> DiskCache::load(StringRef key) const {
  if (folder < 0 || key.empty())
    return std::nullopt;
  const int file =
      openat(folder, (key + kSuffix).str().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0)
    return std::nullopt;
  std::optional<Artifact> artifact;
  struct stat status{};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && isTrusted(status))
    if (Result<std::string> contents = readAll(file, kMaxEntryBytes); !contents.failed())
      artifact = decode(key, *contents);
  // Pruning goes by this time.
  if (artifact)
    futimens(file, nullptr);
  close(file);
  return artifact;
}

Status DiskCache::write(const std::string &name, StringRef contents) const {
  // Hosts that share the folder may have processes of the same number.
  std::random_device random;
  const std::string temporary = name + "." + llvm::utohexstr(uint64_t(random()) << 32 | random());
  const int file = openat(folder, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (file < 0)
    return lastError();
  Status status = writeAndClose(file, contents);
  if (!status.failed() && renameat(folder, temporary.c_str(), folder, name.c_str()) != 0)
    status = lastError();
  if (status.failed())
    unlinkat(folder, temporary.c_str(), 0);
  return status;
}

void DiskCache::store(StringRef key, const Artifact &artifact) const {
  if (folder < 0 || key.empty() || !artifact.reusable)
    return;
  if (const Status status = write((key + kSuffix).str(), encode(key, artifact)); status.failed())
    warn(status);
  prune();
}

/// Removes what was used longest ago until the rest fits.
void DiskCache::prune() const {
  const std::unique_ptr<DIR, int (*)(DIR *)> listing(
      fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)), closedir);
  if (!listing)
    return;
  std::vector<std::tuple<time_t, long, std::string, uint64_t>> files;
  uint64_t total = 0;
  while (const dirent *entry = readdir(listing.get())) {
    struct stat file{};
    if (isOurs(entry->d_name) && fstatat(folder, entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0) {
      files.emplace_back(file.st_mtim.tv_sec, file.st_mtim.tv_nsec, entry->d_name, file.st_size);
      total += file.st_size;
    }
  }
  llvm::sort(files);
  for (const auto &[seconds, nanoseconds, name, bytes] : files) {
    if (total <= maxBytes)
      break;
    unlinkat(folder, name.c_str(), 0);
    total -= bytes;
  }
}
