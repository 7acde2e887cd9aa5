//===- KnownAnswer.cpp - Checking a kernel on a chip that no test has met -===//
//
// A server has no room for a second set of its weights. So the kernel that is checked is a
// stand-in: the same function with the same configuration, but for few groups.
//
//===----------------------------------------------------------------------===//

#include "KnownAnswer.h"

#include "../Reference/Trial.h"
#include "DiskCache.h"
#include "gg/Compiler/Files.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Compiler/Warnings.h"
#include "gg/Dialect/GroupedMM/Passes.h"
#include "gg/Runtime/AppendOnlyList.h"
#include "gg/Target/Config.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

#include <mutex>

using namespace mlir;
using namespace gg;

namespace {

constexpr int64_t kFewGroups = 4;
/// A fraction of a second for the reference.
constexpr double kMostWork = 1 << 24;
/// Those on which the tests have run.
constexpr StringRef kTriedChips[] = {"sm_90"};

func::FuncOp entryOf(ModuleOp module) { return *module.getOps<func::FuncOp>().begin(); }

/// 0 unless it is static.
int64_t countGroups(const LaunchPlan &plan) {
  for (const BufferPlan &buffer : plan.buffers)
    if (!buffer.shape.empty() && buffer.shape.front().symbol == "G")
      return std::max<int64_t>(buffer.shape.front().size, 0);
  return 0;
}

/// Takes each first dimension of this length for the groups. The verifier tells where that is
/// wrong.
LogicalResult keepFewGroups(func::FuncOp function, int64_t groups) {
  auto shrink = [&](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type || type.getRank() == 0 || type.getDimSize(0) != groups)
      return;
    SmallVector<int64_t> shape(type.getShape());
    shape.front() = kFewGroups;
    value.setType(type.clone(shape));
  };
  llvm::for_each(function.getArguments(), shrink);
  function.walk([&](Operation *op) { llvm::for_each(op->getResults(), shrink); });
  function.setType(FunctionType::get(function.getContext(), function.front().getArgumentTypes(),
                                     function.front().back().getOperandTypes()));
  const ScopedDiagnosticHandler quiet(function.getContext(), [](Diagnostic &) {});
  return verify(function);
}

/// The function with all its choices made, after `edit` too if that succeeds.
Result<std::string> rewrite(const CompileRequest &request,
                            function_ref<LogicalResult(func::FuncOp)> edit, bool &edited) {
  std::string text;
  auto print = [&](ModuleOp module) {
    text.clear();
    llvm::raw_string_ostream(text) << module;
  };
  GG_TRY(isolate(LlvmAccess::Shared, [&] {
    return withEntry(request.source, [&](ModuleOp module) {
      PassManager passes(module->getName());
      buildProgramPipeline(passes, *request.target);
      passes.addPass(grouped_mm::createSelectConfigPass({request.target->name.str(), ""}));
      if (failed(passes.run(module)))
        return failure();
      print(module);
      edited = succeeded(edit(entryOf(module)));
      if (edited)
        print(module);
      return success();
    });
  }));
  return text;
}

/// Fails unless the function's product uses tensor memory.
LogicalResult avoidTensorMemory(func::FuncOp function) {
  Builder b(function);
  for (grouped_mm::MatmulOp op : function.getOps<grouped_mm::MatmulOp>())
    if (findInstruction(op.getConfigAttr().getAs<StringAttr>("instruction"))->usesTensorMemory()) {
      op.setConfigAttr(
          b.getDictionaryAttr({*op.getConfigAttr().getNamed("target"),
                               b.getNamedAttr("instruction", b.getStringAttr(kSynchronous))}));
      return success();
    }
  return failure();
}

struct Loaded {
  LaunchPlan plan;
  std::unique_ptr<Executable> code;
};

Result<Loaded> compileAndLoad(const CompileRequest &request, Loader load) {
  Result<Artifact> artifact = compile(request);
  GG_TRY(artifact.status());
  Result<LaunchPlan> plan = planFromJson(artifact->plan);
  GG_TRY(plan.status());
  Result<std::unique_ptr<Executable>> code = load(request, *plan, *artifact);
  GG_TRY(code.status());
  return Loaded{std::move(*plan), std::move(*code)};
}

/// With neither of these, the kernel runs.
struct Verdict {
  std::string refusal;
  std::shared_ptr<const CompiledKernel> replacement = nullptr;
};

class Checked : public Executable {
public:
  Checked(std::unique_ptr<Executable> inner, const CompileRequest &given, Loader load, bool always)
      : inner(std::move(inner)), text(given.source.text), entry(given.source.entry), request(given),
        load(load), always(always) {
    request.source = {text, entry, "<kernel>"};
  }

  GgDeviceKind deviceKind() const override { return inner->deviceKind(); }

  Status launch(const Launch &launch) override {
    auto matches = [&](const auto &known) { return known.first == launch.device; };
    const auto *verdict = verdicts.find(matches);
    if (!verdict) {
      const std::lock_guard guard(checking);
      verdict = verdicts.find(matches);
      if (!verdict) {
        Result<Verdict> found = check(launch);
        GG_TRY(found.status());
        verdict = verdicts.add({launch.device, *found});
      }
    }
    if (const CompiledKernel *other = verdict->second.replacement.get())
      return other->queue(launch.buffers, {deviceKind(), launch.device}, launch.stream);
    return verdict->second.refusal.empty() ? inner->launch(launch)
                                           : deviceFailure(verdict->second.refusal);
  }

private:
  /// A failure is that of the check itself, such as a lack of memory. The next launch tries again.
  Result<Verdict> check(const Launch &launch) const {
    const GgDevice device = {deviceKind(), launch.device};
    std::unique_ptr<Gpu> gpu;
    std::string chip = "emulator";
    if (device.kind != GG_DEVICE_CPU) {
      Result<std::unique_ptr<Gpu>> opened = Gpu::open(device);
      GG_TRY(opened.status());
      gpu = std::move(*opened);
      Result<GpuFacts> facts = gpu->facts();
      GG_TRY(facts.status());
      GG_TRY(checkRunnable(*facts, launch.plan.target, launch.plan.sharedBytes));
      chip = facts->architecture;
    }
    if (!always && llvm::is_contained(kTriedChips, chip))
      return Verdict();

    CompileRequest note = request;
    const std::string subject = "checked on " + chip + "\n" + text;
    note.source.text = subject;
    std::string key;
    GG_TRY(isolate(LlvmAccess::Shared, [&] { return key = cacheKey(note), Status(); }));
    const DiskCache cache;
    if (cache.load(key))
      return Verdict();

    Result<trial::Comparison> found = compare(launch.plan, device, gpu.get());
    if (found.status().code == GG_DEVICE_FAILED)
      return deviceFailure("while checking a new kernel: " + found.status().message);
    if (found.failed())
      warnOnce(Warning::Unchecked, "the kernel " + launch.plan.entry + " runs unchecked on this " +
                                       chip + ", because " + found.status().message);
    else if (found->wrong == 0)
      cache.store(key, {});
    else
      return giveWay("gg's kernel " + launch.plan.entry + " for " + launch.plan.target +
                     " gives wrong results on this " + chip +
                     ", so it is not used: " + found->firstWrong +
                     ". Please report this to gg's maintainers, with the card's and the driver's "
                     "names and the files that the same program writes when GG_DUMP_DIR names a "
                     "folder");
    return Verdict();
  }

  /// The kernel that takes its place is checked in its turn.
  Result<Verdict> giveWay(const std::string &complaint) const {
    bool possible = false;
    Result<std::string> function = rewrite(request, avoidTensorMemory, possible);
    GG_TRY(function.status());
    if (!possible)
      return Verdict{complaint};
    CompileRequest other = request;
    other.source = {*function, {}, "<kernel>"};
    Result<Loaded> loaded = compileAndLoad(other, load);
    if (loaded.failed())
      return Verdict{complaint};
    warnOnce(Warning::Replaced, complaint + ". A slower kernel with mma.sync takes its place");
    return Verdict{{},
                   std::make_shared<CompiledKernel>(
                       loaded->plan, withKnownAnswer(std::move(loaded->code), other, load))};
  }

  Result<trial::Comparison> compare(const LaunchPlan &own, GgDevice device, Gpu *gpu) const {
    const int64_t groups = countGroups(own);
    auto shrink = [&](func::FuncOp function) {
      return success(groups > kFewGroups && !function.getOps<grouped_mm::MatmulOp>().empty() &&
                     succeeded(keepFewGroups(function, groups)));
    };
    bool shrunk = false;
    Result<std::string> function = rewrite(request, shrink, shrunk);
    GG_TRY(function.status());
    CompileRequest standIn = request;
    standIn.source = {*function, {}, "<stand-in>"};
    Result<Loaded> loaded = compileAndLoad(standIn, load);
    GG_TRY(loaded.status());
    const GgKernel kernel(loaded->plan, std::move(loaded->code));

    Result<trial::Comparison> found = Status();
    auto run = [&](ModuleOp module, void *stream) {
      trial::Trial trial(*kernel.program, device, gpu, stream);
      GG_TRY(trial.prepare(entryOf(module).front(), {}));
      GG_TRY(trial.upload());
      GG_TRY(trial.launch(1));
      GG_TRY(trial.download());
      return (found = trial.compare(kMostWork)).status();
    };
    Status status;
    GG_TRY(isolate(LlvmAccess::Shared, [&] {
      return withEntry(standIn.source, [&](ModuleOp module) {
        status = gpu ? gpu->aside([&](void *stream) { return run(module, stream); })
                     : run(module, nullptr);
        return success();
      });
    }));
    GG_TRY(status);
    return found;
  }

  const std::unique_ptr<Executable> inner;
  const std::string text, entry;
  CompileRequest request;
  const Loader load;
  const bool always;
  std::mutex checking;
  AppendOnlyList<std::pair<int, Verdict>> verdicts;
};

} // namespace

std::unique_ptr<Executable> gg::withKnownAnswer(std::unique_ptr<Executable> executable,
                                                const CompileRequest &request, Loader load) {
  const StringRef setting = environment("GG_CHECK_KERNELS");
  const bool always = setting == "1";
  if (setting == "0" || request.target->backend == Backend::CPU ||
      (request.output == Output::Emulated && !always))
    return executable;
  return std::make_unique<Checked>(std::move(executable), request, load, always);
}
