//===- Kernels.cpp - A kernel, from the cache or from the compiler --------===//

#include "DiskCache.h"
#include "Dump.h"
#include "Emulation.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Jit/Jit.h"
#include "gg/Target/Target.h"

#include <atomic>

using namespace gg;

namespace {

std::atomic<int64_t> compiled{0}, diskHits{0};

Result<std::unique_ptr<Executable>> loadObject(llvm::StringRef object, llvm::StringRef entry) {
  // These stand in for instructions that an old processor lacks, and a host need not export them.
  const Imports imports = {{}, {"libm.so.6", "libgcc_s.so.1"}};
  llvm::Expected<LinkedObject> linked = linkInProcess(object, imports, entry);
  if (!linked)
    return Status{GG_INTERNAL, "cannot load the kernel: " + toString(linked.takeError())};
  return makeCpuExecutable(reinterpret_cast<CpuEntry>(linked->addresses.front()), linked->owner);
}

Result<std::unique_ptr<Executable>> load(const CompileRequest &request, const LaunchPlan &plan,
                                         Artifact &artifact) {
  if (request.output == Output::Native && request.target->backend != Backend::CPU)
    return loadExecutable(plan, std::move(artifact.code), std::move(artifact.ptx));
  Result<std::unique_ptr<Executable>> executable = Status();
  GG_TRY(isolate(LlvmAccess::Shared, [&] {
    executable = request.output == Output::Emulated ? loadEmulated(artifact.code, plan)
                                                    : loadObject(artifact.code, plan.entry);
    return Status();
  }));
  return executable;
}

} // namespace

CacheCounts gg::cacheCounts() { return {compiled, diskHits}; }

Result<std::unique_ptr<GgKernel>> gg::createKernel(const CompileRequest &request) {
  GG_TRY(checkLimits(request.source));
  const DiskCache cache;
  std::string key;
  GG_TRY(isolate(LlvmAccess::Shared, [&] {
    key = cacheKey(request);
    return Status();
  }));
  // Whoever asks for a dump wants the passes to run.
  std::optional<Artifact> artifact = Dump::enabled() ? std::nullopt : cache.load(key);
  if (artifact) {
    ++diskHits;
  } else {
    Result<Artifact> made = compile(request);
    if (made.failed())
      return made.status();
    ++compiled;
    artifact = std::move(*made);
    cache.store(key, *artifact);
  }

  Result<LaunchPlan> plan = planFromJson(artifact->plan);
  if (plan.failed())
    return plan.status();
  Result<std::unique_ptr<Executable>> executable = load(request, *plan, *artifact);
  if (executable.failed())
    return executable.status();
  return std::make_unique<GgKernel>(std::move(*plan), std::move(*executable));
}
