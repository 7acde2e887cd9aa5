//===- gg-run.cpp - Compile, run, check and time --------------------------===//

#include "../Tool.h"
#include "Comparison.h"
#include "Operands.h"
#include "gg/Compiler/Files.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Dialect/GroupedMM/Programs.h"
#include "gg/Runtime/Faults.h"
#include "gg/Runtime/Gpu.h"
#include "gg/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <chrono>
#include <deque>
#include <unistd.h>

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
    std::vector<char *> &table = tables.emplace_back();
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
  std::vector<std::vector<char *>> tables;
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

/// The tensor that an op makes this one of by changing it; null if there is none.
mlir::Value findStart(mlir::Value tensor) {
  if (auto matmul = tensor.getDefiningOp<grouped_mm::MatmulOp>())
    return matmul.getAccumulate();
  if (auto scatter = tensor.getDefiningOp<grouped_mm::ScatterOp>())
    return scatter.getInto();
  auto op = tensor.getDefiningOp<mlir::DestinationStyleOpInterface>();
  return op ? op.getTiedOpOperand(llvm::cast<mlir::OpResult>(tensor))->get() : nullptr;
}

/// A launch's tensors: the arguments, then the results that are not written in place.
struct Buffers {
  std::vector<Tensor> tensors;
  /// Of each of the function's results.
  std::vector<size_t> places;
};

/// The reference may read what the program need not. It has no type if no Tensor can hold it.
BufferPlan planUnused(mlir::Type type) {
  BufferPlan plan;
  auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || tensor.getRank() > GG_MAX_RANK)
    return plan;
  llvm::raw_string_ostream(plan.type) << tensor.getElementType();
  plan.contiguousDim = std::max(int(tensor.getRank()) - 1, 0);
  return elementBits(plan.type) > 0 ? plan : BufferPlan();
}

Result<Buffers> allocate(mlir::Block &body, const Shapes &shapes, const LaunchPlan &plan) {
  Buffers buffers;
  llvm::SmallVector<mlir::Value> values(body.getArguments());
  for (const mlir::Value result : body.back().getOperands()) {
    mlir::Value start = result;
    while (const mlir::Value earlier = findStart(start))
      start = earlier;
    const size_t place = llvm::find(body.getArguments(), start) - body.args_begin();
    const bool inPlace = start != result && place < body.getNumArguments() &&
                         place < plan.buffers.size() &&
                         !llvm::is_contained(buffers.places, place) &&
                         plan.buffers[place].access == BufferPlan::Access::ReadWrite;
    buffers.places.push_back(inPlace ? place : values.size());
    if (!inPlace)
      values.push_back(result);
  }
  if (plan.buffers.size() != values.size())
    return Status{GG_INTERNAL, formatv("the plan has {0} buffers, and the function {1}",
                                       plan.buffers.size(), values.size())};
  double bytes = 0;
  for (auto [buffer, value] : llvm::zip(plan.buffers, values)) {
    const BufferPlan laidOut = buffer.unused() ? planUnused(value.getType()) : buffer;
    Position shape = laidOut.type.empty() ? Position() : shapes.lookup(value);
    // A scalar is passed as a vector of one.
    if (shape.empty())
      shape.assign(laidOut.shape.size(), 1);
    // The check keeps a second copy of what is written in place.
    bytes += buffers.tensors.emplace_back(laidOut, shape).neededBytes() *
             (buffer.access == BufferPlan::Access::ReadWrite ? 2 : 1);
  }
  if (const double memory = double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGESIZE));
      bytes > memory)
    return invalidArgument(formatv("the operands need {0:f1} GB, and the host has {1:f1} GB",
                                   bytes / 1e9, memory / 1e9));
  for (Tensor &tensor : buffers.tensors)
    tensor.allocate();
  return buffers;
}

/// The reference recurses as deep as the function is long.
Status onLargeStack(llvm::function_ref<Status()> work) { return isolate(LlvmAccess::Shared, work); }

Status checkAndTime(Runner &runner, const LaunchPlan &plan, mlir::Block &body,
                    const Choices &choices, bool emulated) {
  Result<Shapes> shapes = chooseShapes(body, choices);
  GG_TRY(shapes.status());
  Result<Buffers> buffers = allocate(body, *shapes, plan);
  GG_TRY(buffers.status());
  std::vector<Tensor> &tensors = buffers->tensors;
  const auto arguments = llvm::MutableArrayRef(tensors).take_front(body.getNumArguments());
  GG_TRY(onLargeStack([&] { return fillArguments(body, *shapes, choices, arguments); }));

  std::deque<Tensor> copies;
  std::vector<const Tensor *> before, found;
  for (auto [tensor, buffer] : llvm::zip(arguments, plan.buffers))
    before.push_back(buffer.access == BufferPlan::Access::Read ? &tensor
                                                               : &copies.emplace_back(tensor));
  Reference reference(*shapes, before);
  double multiplications = 0;
  GG_TRY(onLargeStack([&] { return multiplications = printSizes(body, reference), Status(); }));

  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    GG_TRY(runner.add(tensor));
    if (plan.buffers[index].separate)
      GG_TRY(runner.separate(index, tensor));
  }
  Result<double> seconds = runner.launch(1);
  GG_TRY(seconds.status());
  for (const size_t place : buffers->places) {
    GG_TRY(runner.fetch(place, tensors[place]));
    found.push_back(&tensors[place]);
  }
  GG_TRY(onLargeStack([&] {
    const Comparison comparison = compare(reference, body.back().getOperands(), found);
    return reference.status().failed() ? reference.status() : printComparison(comparison);
  }));

  if (emulated) {
    outs() << formatv("speed:   {0:f3} s in the emulator, which says nothing of a GPU\n", *seconds);
  } else {
    seconds = runner.measure();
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

  Result<LaunchPlan> plan = planFromJson((*kernel)->planJson());
  GG_TRY(plan.status());
  Runner runner(**kernel, *device, gpu.get());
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
    status = checkAndTime(runner, *plan, entryOf(module).front(), choices, emulated);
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
