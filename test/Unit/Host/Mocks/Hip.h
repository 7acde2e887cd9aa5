//===- Hip.h - A HIP library that records and runs nothing ------*- C++ -*-===//

#ifndef GG_TEST_UNIT_HOST_MOCKS_HIP_H
#define GG_TEST_UNIT_HOST_MOCKS_HIP_H

#include <hip/hip_runtime_api.h>

#include <vector>

namespace mock {

struct HipLaunch {
  int device;
  unsigned blocks, threads, sharedBytes;
  hipStream_t stream;
  /// Where the module's image was when it was loaded.
  const void *image;
  std::vector<char> arguments;
};

/// Two MI300X.
struct Hip {
  const char *architecture = "gfx942:sramecc+:xnack-";
  size_t argumentBytes = 0;
  bool capturing = false;
  bool rejectsImages = false;

  int loads = 0, waits = 0;
  std::vector<HipLaunch> launches;
};
extern Hip hip;

} // namespace mock

#endif // GG_TEST_UNIT_HOST_MOCKS_HIP_H
