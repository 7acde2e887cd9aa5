//===- MemoryCache.cpp - The programs that this process has ---------------===//

#include "MemoryCache.h"

#include "gg/Target/Target.h"

#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/HashBuilder.h"

#include <map>
#include <mutex>
#include <pthread.h>

using namespace gg;

namespace {

struct Entry {
  /// Held while the program is made. The others change only under the cache's own lock.
  std::mutex making;
  std::weak_ptr<const Program> held;
  std::shared_ptr<const Program> kept;
};

struct Cache {
  std::mutex lock;
  std::map<llvm::BLAKE3Result<>, std::shared_ptr<Entry>> entries;
  size_t nextSweep = 64;

  std::shared_ptr<Entry> find(const llvm::BLAKE3Result<> &key) {
    const std::lock_guard guard(lock);
    if (entries.size() >= nextSweep) {
      for (auto entry = entries.begin(); entry != entries.end();)
        entry = entry->second.use_count() == 1 && entry->second->held.expired()
                    ? entries.erase(entry)
                    : std::next(entry);
      nextSweep = 2 * entries.size() + 64;
    }
    std::shared_ptr<Entry> &entry = entries[key];
    return entry ? entry : entry = std::make_shared<Entry>();
  }
};

/// Never freed: another thread may compile while the process exits.
Cache *const cache = new Cache;

// A thread that was making a program does not exist in a child.
[[maybe_unused]] const int forkHandlers =
    pthread_atfork([] { cache->lock.lock(); }, [] { cache->lock.unlock(); },
                   [] {
                     for (auto &[key, entry] : cache->entries)
                       new (&entry->making) std::mutex;
                     cache->lock.unlock();
                   });

} // namespace

Result<std::shared_ptr<const Program>>
gg::findInMemory(const CompileRequest &request, bool keep,
                 llvm::function_ref<Result<std::shared_ptr<const Program>>()> make) {
  llvm::HashBuilder<llvm::BLAKE3, llvm::endianness::little> hash;
  hash.add(request.source.text, request.source.entry, request.target->name,
           request.pipeline.elidePadding, request.output);
  const std::shared_ptr<Entry> entry = cache->find(hash.final());
  const std::lock_guard making(entry->making);
  std::shared_ptr<const Program> program = entry->held.lock();
  if (!program) {
    Result<std::shared_ptr<const Program>> made = make();
    GG_TRY(made.status());
    program = *made;
  }
  const std::lock_guard guard(cache->lock);
  entry->held = program;
  if (keep)
    entry->kept = program;
  return program;
}
