//===- Programs.cpp - A program, from a cache or from the compiler --------===//

#include "DiskCache.h"
#include "Dump.h"
#include "Emulation.h"
#include "KnownAnswer.h"
#include "MemoryCache.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Jit/Jit.h"
#include "gg/Target/Target.h"

#include "llvm/Support/Threading.h"

#include <atomic>
#include <future>

using namespace gg;

namespace {

std::atomic<int64_t> compiled{0}, diskHits{0}, memoryHits{0};

/// The most work that a request, or one of its kernels, took.
enum class Origin { Memory, Disk, Compiler };
using Found = Result<std::shared_ptr<const Program>>;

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

Found find(const CompileRequest &request, bool keep, Origin &origin);

/// The kernels of a draft are programs of their own, which other programs may share.
Found findKernels(const CompileRequest &request, const Artifact &draft, Origin &origin) {
  llvm::SmallVector<llvm::StringRef> texts;
  llvm::StringRef(draft.kernels).split(texts, '\0', -1, /*KeepEmpty=*/false);
  std::vector<Found> found(texts.size(), Status());
  std::vector<Origin> origins(texts.size());
  std::atomic<size_t> next{0};
  auto work = [&] {
    for (size_t index = next++; index < texts.size(); index = next++) {
      CompileRequest kernel = request;
      kernel.source = {texts[index], {}, "<kernel>"};
      found[index] = find(kernel, false, origins[index]);
    }
  };
  // Where no thread can be started, the work is done at the wait.
  std::vector<std::future<void>> workers;
  while (workers.size() + 1 <
         std::min<size_t>(texts.size(), llvm::hardware_concurrency().compute_thread_count()))
    workers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  work();
  for (std::future<void> &worker : workers)
    worker.get();

  std::vector<LaunchPlan> plans;
  Program::Kernels kernels;
  for (Found &one : found) {
    GG_TRY(one.status());
    plans.push_back((*one)->plan.interface);
    kernels.emplace_back(*one, (*one)->kernels.front().get());
  }
  origin = std::max(origin, *llvm::max_element(origins));
  Result<ProgramPlan> plan = completeDraft(draft.plan, std::move(plans));
  GG_TRY(plan.status());
  return std::make_shared<const Program>(std::move(*plan), std::move(kernels));
}

Found loadOrCompile(CompileRequest request, Origin &origin) {
  Result<std::string> text = asText(request.source);
  GG_TRY(text.status());
  request.source.text = *text;
  GG_TRY(checkLimits(request.source));
  const DiskCache cache;
  std::string key;
  GG_TRY(isolate(LlvmAccess::Shared, [&] {
    key = cacheKey(request);
    return Status();
  }));
  // Whoever asks for a dump wants the passes to run.
  std::optional<Artifact> artifact = Dump::enabled() ? std::nullopt : cache.load(key);
  origin = artifact ? Origin::Disk : Origin::Compiler;
  if (!artifact) {
    Result<Artifact> made = compile(request);
    GG_TRY(made.status());
    artifact = std::move(*made);
    cache.store(key, *artifact);
  }
  if (!artifact->kernels.empty())
    return findKernels(request, *artifact, origin);

  Result<LaunchPlan> plan = planFromJson(artifact->plan);
  GG_TRY(plan.status());
  Result<std::unique_ptr<Executable>> executable = load(request, *plan, *artifact);
  GG_TRY(executable.status());
  return GgKernel(*plan, withKnownAnswer(std::move(*executable), request, load)).program;
}

Found find(const CompileRequest &request, bool keep, Origin &origin) {
  origin = Origin::Memory;
  return findInMemory(request, keep, [&] { return loadOrCompile(request, origin); });
}

} // namespace

CacheCounts gg::cacheCounts() { return {compiled, diskHits, memoryHits}; }

void gg::countMemoryHit() { memoryHits.fetch_add(1, std::memory_order_relaxed); }

Found gg::findProgram(const CompileRequest &request, bool keep) {
  Origin origin = Origin::Memory;
  Found program = find(request, keep, origin);
  if (!program.failed())
    ++(origin == Origin::Compiler ? compiled : origin == Origin::Disk ? diskHits : memoryHits);
  return program;
}

Result<std::unique_ptr<GgKernel>> gg::createKernel(const CompileRequest &request, bool keep) {
  Found program = findProgram(request, keep);
  GG_TRY(program.status());
  return std::make_unique<GgKernel>(*program);
}
