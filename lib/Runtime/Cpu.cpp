//===- Cpu.cpp - Launching on the host's cores ----------------------------===//

#include "Backends.h"
#include "gg/Runtime/MemoryFile.h"
#include "gg/Runtime/Offsets.h"

#include <algorithm>
#include <dlfcn.h>
#include <sched.h>
#include <system_error>
#include <thread>

using namespace gg;

namespace {

/// Some hundred microseconds of work: several times what starting a thread costs.
constexpr double kWorkPerWorker = 8e6;

int countWorkers(double work) {
  if (work < 2 * kWorkPerWorker)
    return 1;
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : std::max(int(std::thread::hardware_concurrency()), 1);
  return int(std::min<double>(cores, work / kWorkPerWorker));
}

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

/// Threads live for one launch, so there is no pool for a fork to break.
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
    std::vector<std::thread> threads;
    threads.reserve(workers - 1);
    for (int worker = 1; worker < workers; ++worker) {
      try {
        threads.emplace_back(entry, &block, worker, workers);
      } catch (const std::exception &) {
        entry(&block, worker, workers);
      }
    }
    entry(&block, 0, workers);
    for (std::thread &thread : threads)
      thread.join();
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
