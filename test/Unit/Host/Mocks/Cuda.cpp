//===- Cuda.cpp - A CUDA driver that records and runs nothing -------------===//

#include "Cuda.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <utility>

using mock::cuda;

mock::Cuda mock::cuda;

struct CUctx_st {
  /// 0 once it is destroyed.
  unsigned long long id;
  int device;
};
struct CUmod_st {
  unsigned long long context;
  std::string image;
  int sharedBytes = 48 << 10;
};

namespace {

constexpr int kDevices = 2;
/// A CUdevice need not be the device's index.
constexpr CUdevice kFirstDevice = 100;

std::recursive_mutex mutex;
std::deque<CUctx_st> contexts;
CUctx_st primaries[kDevices];
std::deque<CUmod_st> modules;
unsigned long long lastId = 0;
thread_local std::vector<CUcontext> stack;
thread_local CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult require(bool condition) { return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

CUresult needContext() {
  if (stack.empty())
    return ++cuda.callsWithoutContext, CUDA_ERROR_INVALID_CONTEXT;
  return stack.back()->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult unsafeUnderCapture() {
  if (cuda.capturing && captureMode != CU_STREAM_CAPTURE_MODE_RELAXED)
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return needContext();
}

CUmodule moduleOf(CUfunction function) { return reinterpret_cast<CUmodule>(function); }

CUresult readLaunch(const CUlaunchConfig &config, CUfunction function, mock::CudaLaunch &launch) {
  if (const CUresult error = needContext())
    return error;
  if (moduleOf(function)->context != stack.back()->id)
    return CUDA_ERROR_INVALID_HANDLE;
  launch = {stack.back(), config, 1, false, moduleOf(function)->image, {}};
  bool valid = int(config.sharedMemBytes) <= moduleOf(function)->sharedBytes;
  for (const CUlaunchAttribute *a = config.attrs; a != config.attrs + config.numAttrs; ++a) {
    if (a->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      launch.clusterBlocks = a->value.clusterDim.x * a->value.clusterDim.y * a->value.clusterDim.z;
    else if (a->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      launch.dependent = a->value.programmaticStreamSerializationAllowed == 1;
    else
      valid = false;
  }
  return require(valid && launch.clusterBlocks && config.gridDimX % launch.clusterBlocks == 0 &&
                 config.gridDimY * config.gridDimZ * config.blockDimY * config.blockDimZ == 1);
}

} // namespace

CUcontext mock::createContext(int device) {
  const std::lock_guard lock(mutex);
  auto dead = std::find_if(contexts.begin(), contexts.end(), [](auto &c) { return c.id == 0; });
  return &((dead == contexts.end() ? contexts.emplace_back() : *dead) = {++lastId, device});
}
void mock::destroyContext(CUcontext context) { context->id = 0; }
CUcontext mock::currentContext() { return stack.empty() ? nullptr : stack.back(); }

CUresult cuInit(unsigned flags) { return require(flags == 0); }
CUresult cuDriverGetVersion(int *version) { return *version = 12080, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char **text) { return *text = "mocked", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { return *count = kDevices, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int index) {
  *device = kFirstDevice + index;
  return require(index >= 0 && index < kDevices);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    *value = cuda.capability / 10;
    break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    *value = cuda.capability % 10;
    break;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    *value = 132;
    break;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    *value = 227 << 10;
    break;
  default:
    return CUDA_ERROR_INVALID_VALUE;
  }
  return require(device >= kFirstDevice);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  const std::lock_guard lock(mutex);
  *context = &primaries[device - kFirstDevice];
  if ((*context)->id == 0)
    **context = {++lastId, device - kFirstDevice};
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  *flags = 0;
  *active = primaries[device - kFirstDevice].id != 0;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx *green) {
  *green = stream && stream == cuda.greenStream ? reinterpret_cast<CUgreenCtx>(stream) : nullptr;
  return needContext();
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx green, CUdevResource *resource,
                                  CUdevResourceType type) {
  *resource = {};
  resource->sm.smCount = 24;
  return require(green && type == CU_DEV_RESOURCE_TYPE_SM);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return *context = mock::currentContext(), CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  if (!context && stack.empty())
    return ++cuda.callsWithoutContext, CUDA_ERROR_INVALID_CONTEXT;
  *id = (context ? context : stack.back())->id;
  return *id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  if (!stack.empty())
    *device = kFirstDevice + stack.back()->device;
  return needContext();
}

CUresult cuCtxPushCurrent(CUcontext context) { return stack.push_back(context), CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *context) {
  *context = stack.back();
  stack.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() {
  if (cuda.queued)
    std::exchange(cuda.queued, nullptr)();
  return ++cuda.waits, unsafeUnderCapture();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  return std::swap(*mode, captureMode), CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  if (const CUresult error = unsafeUnderCapture())
    return error;
  const auto *text = static_cast<const char *>(image);
  const bool cubin = text[0] == '\x7f';
  if (cubin && cuda.rejectsCubins)
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (!cubin && cuda.rejectsPtx) {
    auto value = [&](CUjit_option option) {
      return values[std::find(options, options + count, option) - options];
    };
    std::strncpy(static_cast<char *>(value(CU_JIT_ERROR_LOG_BUFFER)), "line 3: unknown .version",
                 reinterpret_cast<size_t>(value(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)));
    return CUDA_ERROR_INVALID_PTX;
  }
  const std::lock_guard lock(mutex);
  ++cuda.loads;
  *module = &modules.emplace_back(CUmod_st{stack.back()->id, cubin ? "cubin" : text});
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  *function = reinterpret_cast<CUfunction>(module);
  const bool found = module->image == "cubin" || module->image.find(name) != std::string::npos;
  return found ? unsafeUnderCapture() : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  moduleOf(function)->sharedBytes = value;
  return require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                      const CUlaunchConfig *config) {
  *clusters = cuda.residentClusters;
  mock::CudaLaunch launch;
  return readLaunch(*config, function, launch);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
  mock::CudaLaunch launch;
  if (const CUresult error = readLaunch(*config, function, launch))
    return error;
  const auto *arguments = static_cast<const char *>(parameters[0]);
  launch.arguments.assign(arguments, arguments + cuda.argumentBytes);
  const std::lock_guard lock(mutex);
  cuda.launches.push_back(std::move(launch));
  return require(!extra);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  mock::TensorMap made{address, type, rank, {}, {}, {}, swizzle};
  bool valid = reinterpret_cast<uintptr_t>(map) % alignof(CUtensorMap) == 0 &&
               reinterpret_cast<uintptr_t>(address) % 16 == 0 && rank <= 4 &&
               interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
               fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  for (uint32_t dim = 0; valid && dim < rank; ++dim) {
    made.sizes[dim] = sizes[dim];
    made.box[dim] = box[dim];
    valid = sizes[dim] >= 1 && sizes[dim] <= 1ULL << 32 && box[dim] >= 1 && box[dim] <= 256 &&
            steps[dim] == 1;
    if (dim > 0) {
      made.strides[dim - 1] = strides[dim - 1];
      valid &= strides[dim - 1] % 16 == 0 && strides[dim - 1] < 1ULL << 40;
    }
  }
  static_assert(sizeof(made) <= sizeof(*map));
  std::memcpy(map, &made, sizeof(made));
  const std::lock_guard lock(mutex);
  ++cuda.encodings;
  return valid ? needContext() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostRegister(void *, size_t, unsigned flags) {
  if (!cuda.registersMemory || flags != CU_MEMHOSTREGISTER_DEVICEMAP)
    return CUDA_ERROR_NOT_SUPPORTED;
  return unsafeUnderCapture();
}
CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
  *memory = std::memset(std::malloc(bytes), 0xab, bytes);
  return flags == CU_MEMHOSTALLOC_DEVICEMAP ? unsafeUnderCapture() : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned flags) {
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return require(flags == 0);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream) {
  *address = reinterpret_cast<CUdeviceptr>(std::malloc(bytes));
  return bytes ? needContext() : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) {
  return std::free(reinterpret_cast<void *>(address)), needContext();
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  std::memcpy(reinterpret_cast<void *>(to), reinterpret_cast<void *>(from), bytes);
  return needContext();
}
CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  *stream = static_cast<CUstream>(std::malloc(1));
  return flags == CU_STREAM_NON_BLOCKING ? needContext() : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuStreamSynchronize(CUstream stream) {
  return !stream && cuda.capturing ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : unsafeUnderCapture();
}
CUresult cuStreamDestroy(CUstream stream) { return std::free(stream), needContext(); }
