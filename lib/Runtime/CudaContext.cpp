//===- CudaContext.cpp - The context that a launch runs in ----------------===//

#include "CudaContext.h"

#include "Backends.h"
#include "CudaDriver.h"
#include "GpuExecutable.h"
#include "gg/Runtime/AppendOnlyList.h"

#include <cstdlib>

using namespace gg;
using namespace gg::cuda;

namespace {

struct Primary {
  int device;
  void *handle;
};

// Never freed: another thread may launch while the process exits.
auto *const contexts = new AppendOnlyList<Context>;
auto *const primaries = new AppendOnlyList<Primary>;

/// Null if the thread has no live context. Asking for the id of none would tell as much, but
/// compute-sanitizer counts that failure as an error of the program.
const Context *currentContext(const Driver &cu) {
  unsigned long long id = 0;
  void *handle = nullptr;
  if (cu.cuCtxGetCurrent(&handle) != 0 || !handle || cu.cuCtxGetId(handle, &id) != 0)
    return nullptr;
  if (const Context *known = contexts->find([&](const Context &c) { return c.id == id; }))
    return known;
  int device = 0, candidate = 0;
  if (cu.cuCtxGetDevice(&device) == 0)
    for (int index = 0; index < cu.devices; ++index)
      if (cu.cuDeviceGet(&candidate, index) == 0 && candidate == device)
        return contexts->add({id, index});
  return nullptr;
}

/// It is never released, so that its modules last. After a reset it must be retained again.
Result<void *> primaryContext(const Driver &cu, int index) {
  unsigned long long id = 0;
  const Primary *known = primaries->find([&](const Primary &p) { return p.device == index; });
  if (known && cu.cuCtxGetId(known->handle, &id) == 0)
    return known->handle;
  int device = 0;
  void *handle = nullptr;
  GG_TRY(cu.check(cu.cuDeviceGet(&device, index), "find the device"));
  GG_TRY(cu.check(cu.cuDevicePrimaryCtxRetain(&handle, device), "create a context"));
  return primaries->add({index, handle})->handle;
}

Status checkDevice(int index) {
  const Driver &cu = driver();
  return cu.status.failed() ? cu.status : checkDeviceIndex("CUDA", index, cu.devices);
}

/// Waits for the device's primary context, if that exists, and tells whether it is this one. The
/// handle of any other may have been freed.
bool settle(const Context &context) {
  const Driver &cu = driver();
  int device = 0, active = 0;
  unsigned flags = 0;
  ContextScope scope;
  if (cu.cuDeviceGet(&device, context.device) != 0 ||
      cu.cuDevicePrimaryCtxGetState(device, &flags, &active) != 0 || !active ||
      scope.enter(context.device).failed())
    return false;
  cu.cuCtxSynchronize();
  return scope.context().id == context.id;
}

class CudaGpu : public Gpu {
public:
  explicit CudaGpu(int index) : index(index) {}

  Result<GpuFacts> facts() override { return factsOf(index); }
  Status synchronize() override { return call("wait for the device", cu.cuCtxSynchronize); }
  Result<void *> allocateOn(void *stream, size_t bytes) override {
    void *memory = nullptr;
    GG_TRY(call("allocate a workspace", cu.cuMemAllocAsync, &memory, bytes, stream));
    return memory;
  }
  Status releaseOn(void *stream, void *memory) override {
    return call("free a workspace", cu.cuMemFreeAsync, memory, stream);
  }
  Status copyOn(void *stream, void *to, const void *from, size_t bytes) override {
    return call("copy memory", cu.cuMemcpyAsync, to, from, bytes, stream);
  }
  Status waitFor(void *stream) override {
    return call("wait for a stream", cu.cuStreamSynchronize, stream);
  }
  Status aside(const std::function<Status(void *)> &work) override {
    ContextScope scope;
    GG_TRY(scope.enter(index));
    return despiteCapture(cu.cuThreadExchangeStreamCaptureMode, kCaptureRelaxed, [&] {
      void *stream = nullptr;
      GG_TRY(call("create a stream", cu.cuStreamCreate, &stream, kNonBlocking));
      Status status = work(stream);
      cu.cuStreamDestroy_v2(stream);
      return status;
    });
  }

private:
  template <typename Function, typename... Arguments>
  Status call(const char *doing, Function function, Arguments... arguments) {
    ContextScope scope;
    GG_TRY(scope.enter(index));
    return cu.check(function(arguments...), doing);
  }

  const Driver &cu = driver();
  int index;
};

} // namespace

Status ContextScope::enter(int device) {
  GG_TRY(checkDevice(device));
  const Driver &cu = driver();
  current = currentContext(cu);
  if (current && current->device == device)
    return {};
  Result<void *> primary = primaryContext(cu, device);
  if (primary.failed())
    return primary.status();
  GG_TRY(cu.check(cu.cuCtxPushCurrent_v2(*primary), "enter the device's context"));
  pushed = true;
  current = currentContext(cu);
  return current ? Status() : deviceFailure("the CUDA device's context cannot be used");
}

ContextScope::~ContextScope() {
  void *popped = nullptr;
  if (pushed)
    driver().cuCtxPopCurrent_v2(&popped);
}

Result<GpuFacts> cuda::factsOf(int index) {
  const Driver &cu = driver();
  int device = 0, major = 0, minor = 0;
  GpuFacts facts;
  GG_TRY(cu.check(cu.cuDeviceGet(&device, index), "find the device"));
  for (auto [value, attribute] : {std::pair{&major, kCapabilityMajor},
                                  {&minor, kCapabilityMinor},
                                  {&facts.multiprocessors, kMultiprocessorCount},
                                  {&facts.blockSharedBytes, kBlockSharedBytes}})
    GG_TRY(cu.check(cu.cuDeviceGetAttribute(value, attribute, device), "describe the device"));
  facts.architecture = "sm_" + std::to_string(major * 10 + minor);
  return facts;
}

/// Pinning our own page keeps it readable after the context is gone. Some systems cannot do that.
Result<FaultPage> cuda::pinPage(const Context &context) {
  const Driver &cu = driver();
  void *page = std::aligned_alloc(FaultPage::kBytes, FaultPage::kBytes), *address = nullptr;
  const bool own = page && cu.cuMemHostRegister_v2(page, FaultPage::kBytes, kRegisterMapped) == 0;
  if (!own) {
    std::free(page);
    GG_TRY(
        cu.check(cu.cuMemHostAlloc(&page, FaultPage::kBytes, kAllocateMapped), "pin host memory"));
  }
  GG_TRY(cu.check(cu.cuMemHostGetDevicePointer_v2(&address, page, 0), "map host memory"));
  return FaultPage{page, address, [context, own] { return settle(context) || own; }};
}

Result<std::unique_ptr<Gpu>> gg::openCudaGpu(int index) {
  GG_TRY(checkDevice(index));
  return std::unique_ptr<Gpu>(std::make_unique<CudaGpu>(index));
}
