//===- HipDriver.h - The part of HIP that gg calls --------------*- C++ -*-===//
//
// gg builds without ROCm, so it declares these itself. A test compares them with HIP's headers.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_RUNTIME_HIPDRIVER_H
#define GG_LIB_RUNTIME_HIPDRIVER_H

#include "gg/Runtime/Status.h"

namespace gg::hip {

// Each constant, with its name in hip_runtime_api.h.
#define GG_HIP_CONSTANTS(X)                                                                        \
  X(kMultiprocessorCount, 63, hipDeviceAttributeMultiprocessorCount)                               \
  X(kBlockSharedBytes, 74, hipDeviceAttributeMaxSharedMemoryPerBlock)                              \
  X(kCaptureRelaxed, 2, hipStreamCaptureModeRelaxed)                                               \
  X(kHostMapped, 2, hipHostMallocMapped)                                                           \
  X(kHostCoherent, 0x40000000, hipHostMallocCoherent)                                              \
  X(kNonBlocking, 1, hipStreamNonBlocking)                                                         \
  X(kEitherWay, 4, hipMemcpyDefault)

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define GG_CONSTANT(name, value, original) constexpr int name = value;
GG_HIP_CONSTANTS(GG_CONSTANT)
#undef GG_CONSTANT

/// hipDeviceProp_tR0600. Only it holds the chip's name. A new layout would come with a new suffix
/// on the function, so this one cannot change under us.
struct alignas(8) DeviceProperties {
  char before[1160];
  char architecture[256];
  char after[56];
};

// Each returns 0, or the number of an error. Handles are `void *`.
#define GG_HIP_FUNCTIONS(X)                                                                        \
  X(hipGetDevicePropertiesR0600, (DeviceProperties * properties, int device))                      \
  X(hipGetDeviceCount, (int *count))                                                               \
  X(hipDeviceGetAttribute, (int *value, int attribute, int device))                                \
  X(hipGetDevice, (int *device))                                                                   \
  X(hipSetDevice, (int device))                                                                    \
  X(hipDeviceSynchronize, ())                                                                      \
  X(hipGetLastError, ())                                                                           \
  X(hipThreadExchangeStreamCaptureMode, (int *mode))                                               \
  X(hipModuleLoadData, (void **module, const void *image))                                         \
  X(hipModuleGetFunction, (void **function, void *module, const char *name))                       \
  X(hipModuleLaunchKernel, (void *function, unsigned gridX, unsigned gridY, unsigned gridZ,        \
                            unsigned blockX, unsigned blockY, unsigned blockZ,                     \
                            unsigned sharedBytes, void *stream, void **parameters, void **extra))  \
  X(hipHostMalloc, (void **memory, size_t bytes, unsigned flags))                                  \
  X(hipHostGetDevicePointer, (void **address, void *memory, unsigned flags))                       \
  X(hipMallocAsync, (void **address, size_t bytes, void *stream))                                  \
  X(hipFreeAsync, (void *address, void *stream))                                                   \
  X(hipMemcpyAsync, (void *to, const void *from, size_t bytes, int direction, void *stream))       \
  X(hipStreamCreateWithFlags, (void **stream, unsigned flags))                                     \
  X(hipStreamSynchronize, (void *stream))                                                          \
  X(hipStreamDestroy, (void *stream))

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define GG_MEMBER(name, parameters) int(*name) parameters = nullptr;
  GG_HIP_FUNCTIONS(GG_MEMBER)
#undef GG_MEMBER
  const char *(*hipGetErrorString)(int error) = nullptr;

  /// If this is a failure, nothing else may be used.
  Status status;
  int devices = 0;

  /// Turns a function's result into a status that says what was being done.
  Status check(int result, const char *doing) const;
};

/// Loads the library on the first call. If the process has one already, it is that one.
const Driver &driver();

} // namespace gg::hip

#endif // GG_LIB_RUNTIME_HIPDRIVER_H
