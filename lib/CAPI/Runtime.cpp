//===- Runtime.cpp - The part of the C API that needs no compiler ---------===//

#include "Boundary.h"
#include "gg/Runtime/Faults.h"
#include "gg/Runtime/Gpu.h"
#include "gg/Runtime/Multiprocessors.h"

using namespace gg;

static thread_local std::string lastError;

GgStatus gg::report(Status status) noexcept {
  lastError = std::move(status.message);
  return status.code;
}

GgStatus gg::report(const std::exception &error) noexcept {
  // This much fits a string without an allocation.
  const bool exhausted = dynamic_cast<const std::bad_alloc *>(&error) != nullptr;
  return report({GG_INTERNAL, exhausted ? "out of memory" : error.what()});
}

const char *ggLastError() { return lastError.c_str(); }

const char *ggVersion() { return GG_VERSION; }

GgStatus ggKernelLoad(const char *plan, size_t planLength, const void *binary, size_t binaryLength,
                      GgKernel **kernel) {
  return makingBoundary(kernel, [&]() -> Result<std::unique_ptr<GgKernel>> {
    if (!plan || !binary)
      return invalidArgument("the plan or the binary is null");
    Result<std::shared_ptr<const Program>> program =
        Program::load({plan, planLength}, {static_cast<const char *>(binary), binaryLength});
    GG_TRY(program.status());
    return std::make_unique<GgKernel>(*program);
  });
}

void ggKernelDestroy(GgKernel *kernel) { delete kernel; }

const char *ggKernelPlan(const GgKernel *kernel) {
  return kernel ? kernel->planJson().c_str() : nullptr;
}

GgStatus ggLaunch(GgKernel *kernel, const GgBuffer *buffers, size_t count, GgDevice device,
                  void *stream) {
  return boundary([&] {
    return kernel ? kernel->launch(buffers, count, device, stream)
                  : invalidArgument("the kernel is null");
  });
}

GgStatus ggSetMultiprocessorLimit(int32_t limit) {
  return boundary([&] { return setMultiprocessorLimit(limit); });
}

GgStatus ggGetMultiprocessorLimit(int32_t *limit) {
  return boundary([&] {
    if (!limit)
      return invalidArgument("the place for the limit is null");
    Result<int> current = multiprocessorLimit();
    *limit = current.failed() ? 0 : *current;
    return current.status();
  });
}

GgStatus ggTakeFault() {
  return boundary([] { return takeFault(); });
}

GgStatus ggSynchronize(GgDevice device) {
  return boundary([&] {
    if (device.kind != GG_DEVICE_CPU) {
      Result<std::unique_ptr<Gpu>> gpu = Gpu::open(device);
      GG_TRY(gpu.failed() ? gpu.status() : (*gpu)->synchronize());
    }
    return takeFault();
  });
}
