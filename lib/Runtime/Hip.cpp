//===- Hip.cpp - Launching on AMD GPUs ------------------------------------===//

#include "Backends.h"
#include "GpuExecutable.h"
#include "HipDriver.h"

#include <algorithm>

using namespace gg;
using namespace gg::hip;

namespace {

Status checkDevice(int index) {
  const Driver &api = driver();
  return api.status.failed() ? api.status : checkDeviceIndex("HIP", index, api.devices);
}

/// Makes a device the thread's current one until the scope ends.
class DeviceScope {
public:
  DeviceScope() = default;
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;
  ~DeviceScope() {
    if (switched)
      driver().hipSetDevice(previous);
  }

  Status enter(int device) {
    GG_TRY(checkDevice(device));
    const Driver &api = driver();
    GG_TRY(api.check(api.hipGetDevice(&previous), "find the current device"));
    switched = previous != device;
    return switched ? api.check(api.hipSetDevice(device), "select the device") : Status();
  }

private:
  int previous = 0;
  bool switched = false;
};

class HipGpu : public Gpu {
public:
  explicit HipGpu(int index) : index(index) {}

  Result<GpuFacts> facts() override {
    DeviceProperties properties{};
    GpuFacts facts;
    GG_TRY(api.check(api.hipGetDevicePropertiesR0600(&properties, index), "name the device"));
    for (auto [value, attribute] : {std::pair{&facts.multiprocessors, kMultiprocessorCount},
                                    {&facts.blockSharedBytes, kBlockSharedBytes}})
      GG_TRY(api.check(api.hipDeviceGetAttribute(value, attribute, index), "describe the device"));
    // As in "gfx942:sramecc+:xnack-". gg's code runs with either setting of each feature.
    char *name = properties.architecture;
    facts.architecture.assign(name, std::find_if(name, std::end(properties.architecture),
                                                 [](char c) { return c == ':' || c == '\0'; }));
    return facts;
  }
  Status synchronize() override { return call("wait for the device", api.hipDeviceSynchronize); }
  Result<void *> allocateOn(void *stream, size_t bytes) override {
    void *memory = nullptr;
    GG_TRY(call("allocate a workspace", api.hipMallocAsync, &memory, bytes, stream));
    return memory;
  }
  Status releaseOn(void *stream, void *memory) override {
    return call("free a workspace", api.hipFreeAsync, memory, stream);
  }
  Status copyOn(void *stream, void *to, const void *from, size_t bytes) override {
    return call("copy memory", api.hipMemcpyAsync, to, from, bytes, kEitherWay, stream);
  }
  Status waitFor(void *stream) override {
    return call("wait for a stream", api.hipStreamSynchronize, stream);
  }
  Status aside(const std::function<Status(void *)> &work) override {
    DeviceScope scope;
    GG_TRY(scope.enter(index));
    return despiteCapture(api.hipThreadExchangeStreamCaptureMode, kCaptureRelaxed, [&] {
      void *stream = nullptr;
      GG_TRY(call("create a stream", api.hipStreamCreateWithFlags, &stream, kNonBlocking));
      Status status = work(stream);
      api.hipStreamDestroy(stream);
      return status;
    });
  }

private:
  template <typename Function, typename... Arguments>
  Status call(const char *doing, Function function, Arguments... arguments) {
    DeviceScope scope;
    GG_TRY(scope.enter(index));
    return api.check(function(arguments...), doing);
  }

  const Driver &api = driver();
  int index;
};

/// `device` is the current one.
Result<FaultPage> pinPage(const Driver &api, int device) {
  void *page = nullptr, *address = nullptr;
  GG_TRY(api.check(api.hipHostMalloc(&page, FaultPage::kBytes, kHostMapped | kHostCoherent),
                   "pin host memory"));
  GG_TRY(api.check(api.hipHostGetDevicePointer(&address, page, 0), "map host memory"));
  return FaultPage{page, address, [device] { return !HipGpu(device).synchronize().failed(); }};
}

class HipExecutable : public GpuExecutable {
public:
  explicit HipExecutable(std::string hsaco) : hsaco(std::move(hsaco)) {}

  GgDeviceKind deviceKind() const override { return GG_DEVICE_HIP; }

  Status launch(const Launch &launch) override {
    DeviceScope scope;
    GG_TRY(scope.enter(launch.device));
    const Driver &api = driver();
    const Place place = {uint64_t(launch.device), api.hipThreadExchangeStreamCaptureMode,
                         kCaptureRelaxed};
    Result<LoadedKernel> kernel =
        loadOnce(place, [&] { return load(api, launch.plan, launch.device); });
    GG_TRY(kernel.status());
    Result<void *> fault =
        faultRecordOf(launch, place, [&] { return pinPage(api, launch.device); });
    GG_TRY(fault.status());

    const int blocks = kernel->blocksOf(launch);
    ArgumentBlock block;
    fillArguments(launch.plan, launch.buffers, blocks, *fault, block);
    void *parameters[] = {&block};
    // The hsaco declares its shared memory, so none is added here.
    return api.check(api.hipModuleLaunchKernel(kernel->function, blocks, 1, 1, launch.plan.threads,
                                               1, 1, 0, launch.stream, parameters, nullptr),
                     "launch the kernel");
  }

private:
  Result<LoadedKernel> load(const Driver &api, const LaunchPlan &plan, int device) const {
    Result<GpuFacts> facts = HipGpu(device).facts();
    if (facts.failed())
      return facts.status();
    GG_TRY(checkRunnable(*facts, plan.target, plan.sharedBytes));

    // HIP may go on reading the image for as long as the module lives, which is for ever.
    static auto *const images = new AppendOnlyList<std::string>;
    const std::string *image = images->find([&](const std::string &kept) { return kept == hsaco; });
    image = image ? image : images->add(hsaco);
    void *module = nullptr, *function = nullptr;
    GG_TRY(api.check(api.hipModuleLoadData(&module, image->data()), "load the kernel"));
    GG_TRY(api.check(api.hipModuleGetFunction(&function, module, plan.entry.c_str()),
                     "find the plan's entry in the binary"));
    return LoadedKernel{function, facts->multiprocessors * plan.blocksPerMultiprocessor,
                        facts->multiprocessors};
  }

  const std::string hsaco;
};

} // namespace

std::unique_ptr<Executable> gg::makeHipExecutable(std::string hsaco) {
  return std::make_unique<HipExecutable>(std::move(hsaco));
}

Result<std::unique_ptr<Gpu>> gg::openHipGpu(int index) {
  GG_TRY(checkDevice(index));
  return std::unique_ptr<Gpu>(std::make_unique<HipGpu>(index));
}
