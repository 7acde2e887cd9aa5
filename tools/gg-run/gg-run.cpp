//===- gg-run.cpp - Compile, run, check and time --------------------------===//

#include "../Tool.h"
#include "Operands.h"
#include "Reference.h"
#include "gg/Compiler/Files.h"
#include "gg/Runtime/Faults.h"
#include "gg/Runtime/Gpu.h"
#include "gg/Target/Target.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <chrono>

using namespace gg;
using namespace gg::run;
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

/// A kernel with its buffers on its device.
class Runner {
public:
  Runner(GgKernel &kernel, GgDevice device, Gpu *gpu) : kernel(kernel), device(device), gpu(gpu) {}
  Runner(const Runner &) = delete;
  Runner &operator=(const Runner &) = delete;
  ~Runner() {
    for (void *memory : allocations)
      (void)gpu->release(memory);
  }

  Status add(Tensor &tensor) {
    GgBuffer &buffer = buffers.emplace_back(tensor.view());
    GG_TRY(upload(buffer.data, tensor.bytes()));
    addresses.push_back(buffer.data);
    return {};
  }

  /// Gives the kernel a buffer's matrices by a table of their addresses.
  Status separate(size_t index, const Tensor &tensor) {
    GgBuffer &buffer = buffers[index];
    for (int64_t group = 0; group < buffer.sizes[0]; ++group)
      table.push_back(static_cast<char *>(buffer.data) +
                      tensor.offset({group, 0, 0}) * tensor.elementBits() / 8);
    buffer.data = static_cast<void *>(table.data());
    buffer.strides[0] = 0;
    return upload(buffer.data, table.size() * sizeof(char *));
  }

  Status fetch(size_t index, Tensor &tensor) {
    if (!gpu || tensor.bytes() == 0)
      return {};
    return gpu->download(tensor.view().data, addresses[index], tensor.bytes());
  }

  /// Seconds for each of so many launches in a row.
  Result<double> launch(int times) {
    const Stopwatch watch;
    for (int launches = 0; launches < times; ++launches)
      GG_TRY(kernel.launch(buffers.data(), buffers.size(), device, nullptr));
    if (gpu)
      GG_TRY(gpu->synchronize());
    GG_TRY(takeFault());
    return watch.seconds() / times;
  }

  /// The median of five batches of about 20 ms. A slow launch is timed only once more.
  Result<double> measure() {
    Result<double> once = launch(1);
    if (once.failed() || *once > 0.2)
      return once;
    std::array<double, 5> batches;
    for (double &seconds : batches) {
      Result<double> batch = launch(int(std::clamp(0.02 / *once, 1.0, 1000.0)));
      if (batch.failed())
        return batch;
      seconds = *batch;
    }
    llvm::sort(batches);
    return batches[batches.size() / 2];
  }

private:
  /// Replaces an address on the host by that of a copy on the device.
  Status upload(void *&data, size_t bytes) {
    if (!gpu || bytes == 0)
      return {};
    Result<void *> memory = gpu->allocate(bytes);
    if (memory.failed())
      return memory.status();
    allocations.push_back(*memory);
    return gpu->upload(*memory, std::exchange(data, *memory), bytes);
  }

  GgKernel &kernel;
  GgDevice device;
  Gpu *gpu;
  std::vector<GgBuffer> buffers;
  std::vector<void *> addresses, allocations;
  std::vector<char *> table;
};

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

void printProblem(const Problem &problem) {
  outs() << formatv("sizes:   G = {0}, M = {1}, N = {2}, K = {3}; {4} rows in groups\n",
                    problem.sizes[G], problem.sizes[M], problem.sizes[N], problem.sizes[K],
                    problem.realRows());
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

Status checkAndTime(GgKernel &kernel, GgDevice device, Gpu *gpu, const Problem &problem,
                    uint64_t seed, bool emulated) {
  Result<LaunchPlan> plan = planFromJson(kernel.planJson());
  Result<std::vector<Tensor>> tensors = makeTensors(problem, *plan, seed);
  if (tensors.failed())
    return tensors.status();
  std::vector<Tensor> before;
  before.reserve(problem.outputs.size());
  for (const Attachment &output : problem.outputs)
    before.push_back((*tensors)[output.place]);

  Runner runner(kernel, device, gpu);
  for (Tensor &tensor : *tensors)
    GG_TRY(runner.add(tensor));
  if (problem.separate)
    GG_TRY(runner.separate(problem.outputs[0].place, before[0]));
  Result<double> seconds = runner.launch(1);
  GG_TRY(seconds.status());
  for (const Attachment &output : problem.outputs)
    GG_TRY(runner.fetch(output.place, (*tensors)[output.place]));
  GG_TRY(printComparison(compare(problem, *tensors, before)));

  if (emulated) {
    outs() << formatv("speed:   {0:f3} s in the emulator, which says nothing of a GPU\n", *seconds);
  } else {
    seconds = runner.measure();
    GG_TRY(seconds.status());
    outs() << formatv("speed:   {0:f1} us, {1:f3} TFLOP/s\n", *seconds * 1e6,
                      2 * problem.multiplications() / *seconds / 1e12);
  }
  outs() << "PASS\n";
  return {};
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

  Result<Problem> problem = readProblem(request.source, choices);
  if (problem.failed())
    return problem.status();
  printProblem(*problem);
  return checkAndTime(**kernel, *device, gpu.get(), *problem, choices.seed, emulated);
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
  common.parse(argc, argv,
               "Compiles a grouped_mm function, runs it on random operands, checks the result and "
               "times it.\n");

  Choices choices;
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
