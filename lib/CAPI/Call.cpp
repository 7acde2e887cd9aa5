//===- Call.cpp - The entry point of code that an embedder generated ------===//

#include "Boundary.h"
#include "gg/Compiler/Compiler.h"
#include "gg/Runtime/AppendOnlyList.h"
#include "gg/Runtime/Faults.h"
#include "gg/Runtime/Gpu.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstring>

using namespace gg;

namespace {

thread_local GgDevice callDevice = {GG_DEVICE_CPU, 0};
thread_local void *callStream = nullptr;

/// It is known by its text: a JIT may free a call site and put another at the same address.
struct Site {
  std::string ir;
  GgDevice device;
  std::unique_ptr<GgKernel> kernel;
};

/// Never freed: another thread may call while the process exits.
auto *const sites = new AppendOnlyList<Site>;

Status call(std::string_view ir, const GgBuffer *buffers, size_t count) {
  const Site *site = sites->find([&](const Site &known) {
    return known.device.kind == callDevice.kind && known.device.index == callDevice.index &&
           known.ir == ir;
  });
  if (!site) {
    Result<const Target *> target = targetOf(callDevice);
    GG_TRY(target.status());
    Result<std::unique_ptr<GgKernel>> kernel = createKernel({{ir, {}}, *target, {}});
    GG_TRY(kernel.status());
    site = sites->add({std::string(ir), callDevice, std::move(*kernel)});
  }
  return site->kernel->launch(buffers, count, callDevice, callStream);
}

/// With every bit set, each of the floating-point types is NaN.
Status fillWithNan(void *memory, size_t bytes) {
  if (callDevice.kind == GG_DEVICE_CPU) {
    std::memset(memory, 0xff, bytes);
    return {};
  }
  Result<std::unique_ptr<Gpu>> gpu = Gpu::open(callDevice);
  GG_TRY(gpu.status());
  // Queued work may still use this memory under its last owner.
  GG_TRY((*gpu)->synchronize());
  GG_TRY((*gpu)->upload(memory, std::string(bytes, '\xff').data(), bytes));
  return (*gpu)->synchronize();
}

void callOrFill(const char *ir, const GgBuffer *buffers, size_t count,
                llvm::function_ref<size_t(size_t)> resultBytes) {
  const GgStatus code =
      boundary([&] { return ir ? call(ir, buffers, count) : invalidArgument("the IR is null"); });
  if (code == GG_OK)
    return;
  (void)boundary([&]() -> Status {
    deferFailure({callDevice, callStream}, {code, ggLastError()});
    for (size_t index = 0; buffers && index < count; ++index)
      if (resultBytes(index) && buffers[index].data)
        GG_TRY(fillWithNan(buffers[index].data, resultBytes(index)));
    return {};
  });
}

} // namespace

void ggSetCallDevice(GgDevice device, void *stream) {
  callDevice = device;
  callStream = stream;
}

void ggCall(const char *ir, const GgBuffer *buffers, size_t count, size_t resultBytes) {
  callOrFill(ir, buffers, count,
             [&](size_t index) { return index + 1 == count ? resultBytes : 0; });
}

void ggCallMany(const char *ir, const GgBuffer *buffers, size_t count, const size_t *resultBytes) {
  callOrFill(ir, buffers, count,
             [&](size_t index) { return resultBytes ? resultBytes[index] : 0; });
}
