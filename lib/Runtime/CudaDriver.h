//===- CudaDriver.h - The part of the CUDA driver that gg calls -*- C++ -*-===//
//
// gg builds without a toolkit, so it declares these itself. A test compares them with cuda.h.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_RUNTIME_CUDADRIVER_H
#define GG_LIB_RUNTIME_CUDADRIVER_H

#include "gg/Runtime/Status.h"

namespace gg::cuda {

// Each constant, with its name in cuda.h.
#define GG_CUDA_CONSTANTS(X)                                                                       \
  X(kMultiprocessorCount, 16, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)                            \
  X(kCapabilityMajor, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)                            \
  X(kCapabilityMinor, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)                            \
  X(kBlockSharedBytes, 97, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)                  \
  X(kMaxDynamicSharedBytes, 8, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)                    \
  X(kJitErrorLog, 5, CU_JIT_ERROR_LOG_BUFFER)                                                      \
  X(kJitErrorLogBytes, 6, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)                                      \
  X(kClusterDimension, 4, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)                                   \
  X(kDependentLaunch, 6, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)                    \
  X(kNonBlocking, 1, CU_STREAM_NON_BLOCKING)                                                       \
  X(kCaptureRelaxed, 2, CU_STREAM_CAPTURE_MODE_RELAXED)                                            \
  X(kMultiprocessorResource, 1, CU_DEV_RESOURCE_TYPE_SM)                                           \
  X(kRegisterMapped, 2, CU_MEMHOSTREGISTER_DEVICEMAP)                                              \
  X(kAllocateMapped, 2, CU_MEMHOSTALLOC_DEVICEMAP)                                                 \
  X(kMapByte, 0, CU_TENSOR_MAP_DATA_TYPE_UINT8)                                                    \
  X(kMapInt32, 3, CU_TENSOR_MAP_DATA_TYPE_INT32)                                                   \
  X(kMapInt64, 5, CU_TENSOR_MAP_DATA_TYPE_INT64)                                                   \
  X(kMapFloat16, 6, CU_TENSOR_MAP_DATA_TYPE_FLOAT16)                                               \
  X(kMapFloat32, 7, CU_TENSOR_MAP_DATA_TYPE_FLOAT32)                                               \
  X(kMapBFloat16, 9, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16)                                             \
  X(kMapNoInterleave, 0, CU_TENSOR_MAP_INTERLEAVE_NONE)                                            \
  X(kMapSwizzle32, 1, CU_TENSOR_MAP_SWIZZLE_32B)                                                   \
  X(kMapSwizzle64, 2, CU_TENSOR_MAP_SWIZZLE_64B)                                                   \
  X(kMapSwizzle128, 3, CU_TENSOR_MAP_SWIZZLE_128B)                                                 \
  X(kMapPromote256, 3, CU_TENSOR_MAP_L2_PROMOTION_L2_256B)                                         \
  X(kMapFillZero, 0, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define GG_CONSTANT(name, value, original) constexpr int name = value;
GG_CUDA_CONSTANTS(GG_CONSTANT)
#undef GG_CONSTANT

struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned sharedBytes;
  void *stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

struct alignas(8) Resource {
  char before[96];
  unsigned multiprocessors;
  char after[44];
};

// Each returns 0, or the number of an error. Handles are `void *`.
#define GG_CUDA_FUNCTIONS(X)                                                                       \
  X(cuInit, (unsigned flags))                                                                      \
  X(cuDriverGetVersion, (int *version))                                                            \
  X(cuGetErrorString, (int error, const char **text))                                              \
  X(cuDeviceGetCount, (int *count))                                                                \
  X(cuDeviceGet, (int *device, int index))                                                         \
  X(cuDeviceGetAttribute, (int *value, int attribute, int device))                                 \
  X(cuDevicePrimaryCtxRetain, (void **context, int device))                                        \
  X(cuDevicePrimaryCtxGetState, (int device, unsigned *flags, int *active))                        \
  X(cuCtxGetCurrent, (void **context))                                                             \
  X(cuCtxGetId, (void *context, unsigned long long *id))                                           \
  X(cuCtxGetDevice, (int *device))                                                                 \
  X(cuCtxPushCurrent_v2, (void *context))                                                          \
  X(cuCtxPopCurrent_v2, (void **context))                                                          \
  X(cuCtxSynchronize, ())                                                                          \
  X(cuThreadExchangeStreamCaptureMode, (int *mode))                                                \
  X(cuModuleLoadDataEx,                                                                            \
    (void **module, const void *image, unsigned count, int *options, void **values))               \
  X(cuModuleGetFunction, (void **function, void *module, const char *name))                        \
  X(cuFuncSetAttribute, (void *function, int attribute, int value))                                \
  X(cuOccupancyMaxActiveClusters, (int *clusters, void *function, const LaunchConfig *config))     \
  X(cuLaunchKernelEx,                                                                              \
    (const LaunchConfig *config, void *function, void **parameters, void **extra))                 \
  X(cuTensorMapEncodeTiled,                                                                        \
    (void *map, int type, uint32_t rank, void *address, const uint64_t *sizes,                     \
     const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave,          \
     int swizzle, int promotion, int fill))                                                        \
  X(cuMemHostRegister_v2, (void *memory, size_t bytes, unsigned flags))                            \
  X(cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags))                                 \
  X(cuMemHostGetDevicePointer_v2, (void **address, void *memory, unsigned flags))                  \
  X(cuMemAllocAsync, (void **address, size_t bytes, void *stream))                                 \
  X(cuMemFreeAsync, (void *address, void *stream))                                                 \
  X(cuMemcpyAsync, (void *to, const void *from, size_t bytes, void *stream))                       \
  X(cuStreamCreate, (void **stream, unsigned flags))                                               \
  X(cuStreamSynchronize, (void *stream))                                                           \
  X(cuStreamDestroy_v2, (void *stream))

// Drivers before CUDA 12.4 have neither these nor green contexts.
#define GG_CUDA_LATER_FUNCTIONS(X)                                                                 \
  X(cuStreamGetGreenCtx, (void *stream, void **green))                                             \
  X(cuGreenCtxGetDevResource, (void *green, Resource *resource, int type))

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define GG_MEMBER(name, parameters) int(*name) parameters = nullptr;
  GG_CUDA_FUNCTIONS(GG_MEMBER)
  GG_CUDA_LATER_FUNCTIONS(GG_MEMBER)
#undef GG_MEMBER

  /// If this is a failure, nothing else may be used.
  Status status;
  int version = 0;
  int devices = 0;

  /// Turns a function's result into a status that says what was being done.
  Status check(int result, const char *doing) const;
};

/// Loads and initialises the driver on the first call.
const Driver &driver();

} // namespace gg::cuda

#endif // GG_LIB_RUNTIME_CUDADRIVER_H
