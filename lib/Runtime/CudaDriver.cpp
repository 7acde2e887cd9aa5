//===- CudaDriver.cpp - Finding the CUDA driver ---------------------------===//

#include "CudaDriver.h"

#include <dlfcn.h>

using namespace gg;
using namespace gg::cuda;

static Status load(Driver &driver) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return deviceFailure(std::string("cannot load the CUDA driver: ") + dlerror());
#define GG_FIND(name, parameters)                                                                  \
  driver.name = reinterpret_cast<decltype(driver.name)>(dlsym(library, #name));
#define GG_LOAD(name, parameters)                                                                  \
  GG_FIND(name, parameters)                                                                        \
  if (!driver.name)                                                                                \
    return deviceFailure("the CUDA driver lacks " #name "; gg needs one for CUDA 12.0 or later");
  GG_CUDA_FUNCTIONS(GG_LOAD)
  GG_CUDA_LATER_FUNCTIONS(GG_FIND)
#undef GG_LOAD
#undef GG_FIND
  GG_TRY(driver.check(driver.cuInit(0), "start the driver"));
  GG_TRY(driver.check(driver.cuDriverGetVersion(&driver.version), "ask for its version"));
  return driver.check(driver.cuDeviceGetCount(&driver.devices), "count the devices");
}

Status Driver::check(int result, const char *doing) const {
  if (result == 0)
    return {};
  const char *text = nullptr;
  cuGetErrorString(result, &text);
  return deviceFailure(std::string("CUDA failed to ") + doing + ": " +
                       (text ? text : "unknown error") + " (" + std::to_string(result) + ")");
}

const Driver &cuda::driver() {
  static const Driver *loaded = [] {
    auto *driver = new Driver;
    driver->status = load(*driver);
    return driver;
  }();
  return *loaded;
}
