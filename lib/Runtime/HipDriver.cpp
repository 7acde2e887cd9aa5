//===- HipDriver.cpp - Finding HIP ----------------------------------------===//

#include "HipDriver.h"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <vector>

using namespace gg;
using namespace gg::hip;

namespace {

/// PyTorch brings its own copy, and its streams and memory mean nothing to a second one.
std::vector<std::string> candidates() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *found) {
        const char *slash = std::strrchr(info->dlpi_name, '/');
        if (slash && std::strstr(slash, "/libamdhip64"))
          static_cast<std::vector<std::string> *>(found)->emplace_back(info->dlpi_name);
        return 0;
      },
      &paths);
  const char *root = std::getenv("ROCM_PATH");
  const std::string folder = std::string(root && *root ? root : "/opt/rocm") + "/lib/";
  for (const std::string &prefix : {std::string(), folder})
    for (const char *name : {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"})
      paths.push_back(prefix + name);
  return paths;
}

Status load(Driver &driver) {
  void *library = nullptr;
  std::string errors;
  for (const std::string &path : candidates()) {
    library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library)
      break;
    errors += std::string("\n  ") + dlerror();
  }
  if (!library)
    return deviceFailure("cannot load HIP:" + errors);
#define GG_LOAD(name, parameters)                                                                  \
  driver.name = reinterpret_cast<decltype(driver.name)>(dlsym(library, #name));                    \
  if (!driver.name)                                                                                \
    return deviceFailure("the HIP library lacks " #name "; gg needs ROCm 6.0 or later");
  GG_HIP_FUNCTIONS(GG_LOAD)
  GG_LOAD(hipGetErrorString, ())
#undef GG_LOAD
  return driver.check(driver.hipGetDeviceCount(&driver.devices), "count the devices");
}

} // namespace

Status Driver::check(int result, const char *doing) const {
  if (result == 0)
    return {};
  // HIP remembers an error, and the host's next check of its own kernels would find it.
  hipGetLastError();
  return deviceFailure(std::string("HIP failed to ") + doing + ": " + hipGetErrorString(result) +
                       " (" + std::to_string(result) + ")");
}

const Driver &hip::driver() {
  static const Driver *loaded = [] {
    auto *driver = new Driver;
    driver->status = load(*driver);
    return driver;
  }();
  return *loaded;
}
