//===- Cpu.cpp - Launching on the host's cores ----------------------------===//

#include "Backends.h"
#include "gg/Runtime/MemoryFile.h"
#include "gg/Runtime/Offsets.h"
#include "gg/Runtime/Workers.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <dlfcn.h>

using namespace gg;

namespace {

/// Some ten microseconds of work: several times what calling a thread costs.
constexpr double kWorkPerWorker = 1e6;

int countWorkers(double work) {
  return work < 2 * kWorkPerWorker ? 1
                                   : int(std::min<double>(countThreads(), work / kWorkPerWorker));
}

/// A thread keeps its scratch memory, which is too large for a stack, from launch to launch.
class Scratch {
public:
  /// Null if there is no memory.
  void *reserve(int bytes) {
    constexpr int kPage = 4096;
    if (!memory || bytes > size) {
      size = (bytes / kPage + 1) * kPage;
      memory.reset(std::aligned_alloc(kPage, size));
    }
    return memory.get();
  }

private:
  std::unique_ptr<void, void (*)(void *)> memory{nullptr, std::free};
  int size = 0;
};

Status checkOffsets(const Launch &launch) {
  const OffsetsPlan &plan = *launch.plan.offsets;
  const GgBuffer &buffer = launch.buffers[plan.buffer];
  const auto groups = size_t(buffer.sizes[0]);
  const auto *values = static_cast<const int64_t *>(buffer.data);
  std::vector<int64_t> widened;
  if (launch.plan.buffers[plan.buffer].type == "i32") {
    const auto *narrow = static_cast<const int32_t *>(buffer.data);
    widened.assign(narrow, narrow + groups);
    values = widened.data();
  }
  const int64_t extent = launch.signature.raggedExtent(launch.buffers);
  if (const std::optional<FaultRecord> fault =
          findFault(values, groups, extent, plan.rule, plan.multiple))
    return {GG_INVALID_OFFSETS, describe(*fault)};
  return {};
}

class CpuExecutable : public Executable {
public:
  CpuExecutable(CpuEntry entry, std::shared_ptr<void> owner)
      : entry(entry), owner(std::move(owner)) {}

  GgDeviceKind deviceKind() const override { return GG_DEVICE_CPU; }

  Status launch(const Launch &launch) override {
    if (launch.plan.offsets)
      GG_TRY(checkOffsets(launch));
    // Offsets that are compiled in can still miss a run-time extent. Only the kernel knows them.
    FaultRecord fault{};
    ArgumentBlock block;
    fillArguments(launch.plan, launch.buffers, 1, &fault, block);

    const int workers =
        std::min(countWorkers(launch.signature.work(launch.buffers)), launch.multiprocessors);
    std::atomic<bool> starved{false};
    auto work = [&](int worker) {
      thread_local Scratch scratch;
      if (void *memory = scratch.reserve(launch.plan.sharedBytes))
        entry(&block, worker, workers, memory);
      else
        starved = true;
    };
    runWorkers(workers, std::cref(work));
    if (starved)
      return {GG_INTERNAL, "out of memory for a worker's " +
                               std::to_string(launch.plan.sharedBytes) + " bytes of scratch"};
    return Fault(fault.kind) == Fault::None ? Status()
                                            : Status{GG_INVALID_OFFSETS, describe(fault)};
  }

private:
  CpuEntry entry;
  std::shared_ptr<void> owner;
};

} // namespace

std::unique_ptr<Executable> gg::makeCpuExecutable(CpuEntry entry, std::shared_ptr<void> owner) {
  return std::make_unique<CpuExecutable>(entry, std::move(owner));
}

Result<std::unique_ptr<Executable>> gg::loadSharedObject(const std::string &code,
                                                         const std::string &entry) {
  Result<std::unique_ptr<MemoryFile>> created = MemoryFile::create(code);
  if (created.failed())
    return created.status();
  const std::shared_ptr<MemoryFile> file = std::move(*created);
  void *library = dlopen(file->path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return invalidArgument(std::string("cannot load the kernel's binary: ") + dlerror());
  // The loader knows a library by its path, so the descriptor must not be reused before dlclose.
  std::shared_ptr<void> owner(library, [file](void *handle) { dlclose(handle); });
  void *symbol = dlsym(library, entry.c_str());
  if (!symbol)
    return invalidArgument("the kernel's binary has no entry '" + entry + "'");
  return makeCpuExecutable(reinterpret_cast<CpuEntry>(symbol), std::move(owner));
}
