//===- Cuda.cpp - Launching on NVIDIA GPUs --------------------------------===//

#include "Backends.h"
#include "CudaContext.h"
#include "CudaDriver.h"
#include "CudaTensorMaps.h"
#include "GpuExecutable.h"

#include <algorithm>

using namespace gg;
using namespace gg::cuda;

namespace {

/// Earlier drivers cannot capture a dependent launch in a graph.
constexpr int kDependentLaunchVersion = 12030;

/// A launch configuration with the attributes that it points to.
struct Configuration {
  Configuration(const LaunchPlan &plan, int blocks, void *stream, bool dependent)
      : config{{unsigned(blocks), 1, 1},
               {unsigned(plan.threads), 1, 1},
               unsigned(plan.sharedBytes),
               stream,
               attributes,
               0} {
    if (plan.clusterBlocks > 1)
      attributes[config.attributeCount++] = {kClusterDimension,
                                             {unsigned(plan.clusterBlocks), 1, 1}};
    if (dependent)
      attributes[config.attributeCount++] = {kDependentLaunch, {1}};
  }
  Configuration(const Configuration &) = delete;

  LaunchAttribute attributes[2];
  LaunchConfig config;
};

Result<void *> loadModule(const Driver &cu, const std::string &image) {
  std::string log(4096, '\0');
  int options[] = {kJitErrorLog, kJitErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the size in a pointer's place.
  void *values[] = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
  void *module = nullptr;
  Status status = cu.check(cu.cuModuleLoadDataEx(&module, image.c_str(), 2, options, values),
                           "load the kernel");
  if (!status.failed())
    return module;
  if (log[0])
    status.message += "\n" + log.substr(0, log.find('\0'));
  return status;
}

int countClusters(const LaunchPlan &plan, int multiprocessors) {
  return std::max(multiprocessors * plan.blocksPerMultiprocessor / plan.clusterBlocks, 1);
}

/// A block that had to wait for another to finish would run a whole share of the tiles alone.
Result<int> countBlocks(const Driver &cu, const LaunchPlan &plan, const GpuFacts &facts,
                        void *function) {
  int clusters = countClusters(plan, facts.multiprocessors);
  if (plan.clusterBlocks > 1) {
    const Configuration full(plan, clusters * plan.clusterBlocks, nullptr, false);
    int resident = 0;
    GG_TRY(cu.check(cu.cuOccupancyMaxActiveClusters(&resident, function, &full.config),
                    "count the clusters that fit"));
    if (resident < 1)
      return deviceFailure("the device has no room for a cluster of " +
                           std::to_string(plan.clusterBlocks) + " blocks of this kernel");
    clusters = std::min(clusters, resident);
  }
  return clusters * plan.clusterBlocks;
}

/// The streams of a green context have only some of the device's multiprocessors.
Status fitToGreenContext(const Driver &cu, const Launch &launch, LoadedKernel &kernel) {
  void *green = nullptr;
  if (cu.cuStreamGetGreenCtx)
    GG_TRY(cu.check(cu.cuStreamGetGreenCtx(launch.stream, &green), "find the stream's context"));
  if (!green)
    return {};
  Resource resource{};
  GG_TRY(cu.check(cu.cuGreenCtxGetDevResource(green, &resource, kMultiprocessorResource),
                  "count a green context's multiprocessors"));
  kernel.multiprocessors = int(resource.multiprocessors);
  kernel.blocks = std::min(kernel.blocks, countClusters(launch.plan, kernel.multiprocessors) *
                                              launch.plan.clusterBlocks);
  return {};
}

class CudaExecutable : public GpuExecutable {
public:
  CudaExecutable(std::string cubin, std::string ptx)
      : cubin(std::move(cubin)), ptx(std::move(ptx)) {}

  GgDeviceKind deviceKind() const override { return GG_DEVICE_CUDA; }

  Status launch(const Launch &launch) override {
    ContextScope scope;
    GG_TRY(scope.enter(launch.device));
    const Driver &cu = driver();
    const LaunchPlan &plan = launch.plan;
    const Place place = {scope.context().id, cu.cuThreadExchangeStreamCaptureMode, kCaptureRelaxed};
    Result<LoadedKernel> kernel = loadOnce(place, [&] { return load(cu, plan, scope.context()); });
    GG_TRY(kernel.status());
    Result<void *> fault = faultRecordOf(launch, place, [&] { return pinPage(scope.context()); });
    GG_TRY(fault.status());
    GG_TRY(fitToGreenContext(cu, launch, *kernel));

    const int blocks = kernel->blocksOf(launch);
    ArgumentBlock block;
    fillArguments(plan, launch.buffers, blocks, *fault, block);
    GG_TRY(fillTensorMaps(launch, scope.context().id, block));
    void *parameters[] = {&block};
    // Blocks that start early would wait on the multiprocessors that a limit leaves to others.
    const Configuration configuration(plan, blocks, launch.stream,
                                      plan.dependentLaunch && !kernel->isLimited(launch) &&
                                          cu.version >= kDependentLaunchVersion);
    return cu.check(
        cu.cuLaunchKernelEx(&configuration.config, kernel->function, parameters, nullptr),
        "launch the kernel");
  }

private:
  Result<LoadedKernel> load(const Driver &cu, const LaunchPlan &plan,
                            const Context &context) const {
    Result<GpuFacts> facts = factsOf(context.device);
    if (facts.failed())
      return facts.status();
    GG_TRY(checkRunnable(*facts, plan.target, plan.sharedBytes));

    // A cubin is rejected by another generation's chip, and by a driver older than its ptxas.
    Result<void *> module = loadModule(cu, cubin.empty() ? ptx : cubin);
    if (module.failed() && !cubin.empty() && !ptx.empty())
      module = loadModule(cu, ptx);
    if (module.failed())
      return module.status();

    void *function = nullptr;
    GG_TRY(cu.check(cu.cuModuleGetFunction(&function, *module, plan.entry.c_str()),
                    "find the plan's entry in the binary"));
    GG_TRY(cu.check(cu.cuFuncSetAttribute(function, kMaxDynamicSharedBytes, plan.sharedBytes),
                    "give the kernel its shared memory"));
    Result<int> blocks = countBlocks(cu, plan, *facts, function);
    if (blocks.failed())
      return blocks.status();
    return LoadedKernel{function, *blocks, facts->multiprocessors};
  }

  const std::string cubin, ptx;
};

} // namespace

std::unique_ptr<Executable> gg::makeCudaExecutable(std::string cubin, std::string ptx) {
  return std::make_unique<CudaExecutable>(std::move(cubin), std::move(ptx));
}
