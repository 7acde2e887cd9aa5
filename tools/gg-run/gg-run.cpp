//===- gg-run.cpp - Compile, run, check and time --------------------------===//

#include "../../lib/Reference/Trial.h"
#include "../Tool.h"
#include "gg/Compiler/Files.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Dialect/GroupedMM/Programs.h"
#include "gg/Runtime/Gpu.h"
#include "gg/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <chrono>

using namespace gg;
using namespace gg::trial;
using llvm::formatv;
using llvm::outs;
namespace cl = llvm::cl;

namespace {

class Stopwatch {
public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start).count(); }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

/// Seconds for each of so many launches in a row.
Result<double> time(Trial &trial, int times) {
  const Stopwatch watch;
  GG_TRY(trial.launch(times));
  return watch.seconds() / times;
}

/// The median of five batches of about 20 ms. A slow launch is timed only once more.
Result<double> measure(Trial &trial) {
  Result<double> once = time(trial, 1);
  if (once.failed() || *once > 0.2)
    return once;
  std::array<double, 5> batches;
  for (double &seconds : batches) {
    Result<double> batch = time(trial, int(std::clamp(0.02 / *once, 1.0, 1000.0)));
    if (batch.failed())
      return batch;
    seconds = *batch;
  }
  llvm::sort(batches);
  return batches[batches.size() / 2];
}

/// Completes the request, and returns the device that will run it.
Result<GgDevice> chooseDevice(CompileRequest &request, bool emulate) {
  GgDevice device = {GG_DEVICE_CPU, 0};
  if (!emulate)
    device = request.target ? GgDevice{deviceKindOf(request.target->name), 0} : defaultDevice();
  if (!request.target) {
    const llvm::StringRef emulated = device.kind == GG_DEVICE_CPU ? environment("GG_EMULATE") : "";
    if (emulate && emulated.empty())
      return invalidArgument("--emulate needs a GPU's --target");
    emulate = !emulated.empty();
    Result<const Target *> target = emulate ? targetNamed(emulated) : targetOf(device);
    if (target.failed())
      return target.status();
    request.target = *target;
  }
  request.output = emulate ? Output::Emulated : Output::Native;
  return device;
}

/// Prints a line for each matmul, and returns their multiplications.
double printSizes(mlir::Block &body, Reference &reference) {
  double total = 0;
  for (grouped_mm::MatmulOp op : body.getOps<grouped_mm::MatmulOp>()) {
    const Groups &groups = reference.groups(op);
    const At lhs = reference.shapes.at(op.getLhs()), rhs = reference.shapes.at(op.getRhs());
    std::map<char, int64_t> sizes = {{'M', lhs.end()[-2]}, {'N', rhs.back()}, {'K', lhs.back()}};
    outs() << formatv("sizes:   G = {0}, M = {1}, N = {2}, K = {3}; {4} rows in groups\n",
                      groups.ends.size(), sizes['M'], sizes['N'], sizes['K'], groups.countRows());
    sizes[Division::of(op)->symbol] = groups.countRows();
    total += double(sizes['M']) * double(sizes['N']) * double(sizes['K']);
  }
  if (body.getOps<grouped_mm::MatmulOp>().empty()) {
    outs() << "sizes:  ";
    for (const mlir::Value argument : body.getArguments())
      outs() << formatv(" [{0}]", llvm::iterator_range(At(reference.shapes.lookup(argument))));
    outs() << "\n";
  }
  return total;
}

Status printComparison(const Comparison &comparison) {
  outs() << formatv(
      "error:   {0:e2} at most, {1:f2} of the tolerance; {2} of {3} elements compared\n",
      comparison.largestError, comparison.largestShare, comparison.compared, comparison.elements);
  if (comparison.wrong == 0)
    return {};
  return {GG_INTERNAL, formatv("mismatch in {0} elements; the first: {1}", comparison.wrong,
                               comparison.firstWrong)};
}

/// The reference recurses as deep as the function is long.
Status onLargeStack(llvm::function_ref<Status()> work) { return isolate(LlvmAccess::Shared, work); }

Status checkAndTime(Trial &trial, mlir::Block &body, const Choices &choices, bool emulated) {
  constexpr double kMostWork = 1 << 29;
  double multiplications = 0;
  GG_TRY(onLargeStack([&] {
    GG_TRY(trial.prepare(body, choices));
    multiplications = printSizes(body, trial.reference());
    return Status();
  }));
  GG_TRY(trial.upload());
  Result<double> seconds = time(trial, 1);
  GG_TRY(seconds.status());
  GG_TRY(trial.download());
  GG_TRY(onLargeStack([&] {
    Result<Comparison> comparison = trial.compare(kMostWork);
    return comparison.failed() ? comparison.status() : printComparison(*comparison);
  }));

  if (emulated) {
    outs() << formatv("speed:   {0:f3} s in the emulator, which says nothing of a GPU\n", *seconds);
  } else {
    seconds = measure(trial);
    GG_TRY(seconds.status());
    outs() << formatv("speed:   {0:f1} us", *seconds * 1e6);
    if (!body.getOps<grouped_mm::MatmulOp>().empty())
      outs() << formatv(", {0:f3} TFLOP/s", 2 * multiplications / *seconds / 1e12);
    outs() << "\n";
  }
  outs() << "PASS\n";
  return {};
}

mlir::func::FuncOp entryOf(mlir::ModuleOp module) {
  return *module.getOps<mlir::func::FuncOp>().begin();
}

Status checkSameType(Source source, llvm::StringRef other) {
  std::array<std::string, 2> types;
  for (std::string &type : types) {
    GG_TRY(withEntry(source, [&](mlir::ModuleOp module) {
      llvm::raw_string_ostream(type) << entryOf(module).getFunctionType();
      return mlir::success();
    }));
    source.entry = other;
  }
  if (types[0] == types[1])
    return {};
  return invalidArgument("--against names a function of type " + types[1] + ", not " + types[0]);
}

Status runFile(CompileRequest request, bool emulate, const Choices &choices) {
  Result<GgDevice> device = chooseDevice(request, emulate);
  if (device.failed())
    return device.status();
  std::unique_ptr<Gpu> gpu;
  if (device->kind != GG_DEVICE_CPU) {
    Result<std::unique_ptr<Gpu>> opened = Gpu::open(*device);
    if (opened.failed())
      return deviceFailure(opened.status().message + "\n--emulate runs its code on the CPU");
    gpu = std::move(*opened);
  }

  const Stopwatch compiling;
  Result<std::unique_ptr<GgKernel>> kernel = createKernel(request);
  if (kernel.failed())
    return kernel.status();
  const bool emulated = request.output == Output::Emulated;
  outs() << formatv(
      "kernel:  {0}{1}, {2} in {3:f2} s\n", request.target->name, emulated ? " (emulated)" : "",
      cacheCounts().diskHits ? "read from the cache" : "compiled", compiling.seconds());

  Trial trial(*(*kernel)->program, *device, gpu.get(), nullptr);
  Status status;
  if (!choices.against.empty()) {
    GG_TRY(checkSameType(request.source, choices.against));
    request.source.entry = choices.against;
  }
  GG_TRY(withEntry(request.source, [&](mlir::ModuleOp module) {
    mlir::PassManager passes(module->getName());
    passes.addPass(grouped_mm::createInlineCallsPass());
    passes.addPass(grouped_mm::createExpandBlocksPass());
    if (failed(passes.run(module)))
      return mlir::failure();
    status = checkAndTime(trial, entryOf(module).front(), choices, emulated);
    return mlir::success();
  }));
  return status;
}

} // namespace

int ggToolRun(int argc, char **argv) {
  CommonFlags common;
  cl::opt<bool> emulate("emulate", cl::desc("Run a GPU target's code on the CPU, lane by lane"),
                        cl::cat(common.category));
  cl::opt<int64_t> rows("rows", cl::desc("The ragged extent, where the function leaves it open"),
                        cl::value_desc("N"), cl::cat(common.category));
  cl::list<int64_t> counts("counts", cl::desc("Each group's rows (default: random)"),
                           cl::value_desc("a,b,.."), cl::CommaSeparated, cl::cat(common.category));
  cl::opt<uint64_t> seed("seed", cl::desc("Seeds the operands and the groups"), cl::value_desc("N"),
                         cl::cat(common.category));
  cl::opt<std::string> against(
      "against", cl::desc("Check against this function of the file, which has the same type"),
      cl::value_desc("name"), cl::cat(common.category));
  common.parse(argc, argv,
               "Compiles a grouped_mm function, runs it on random operands, checks the result and "
               "times it.\n");

  Choices choices;
  choices.against = against;
  choices.seed = seed;
  if (rows.getNumOccurrences())
    choices.rows = rows;
  if (counts.getNumOccurrences())
    choices.counts.emplace(counts.begin(), counts.end());
  return runTool("gg-run", [&] {
    Result<CompileRequest> request = common.read();
    return request.failed() ? request.status() : runFile(*request, emulate, choices);
  });
}
