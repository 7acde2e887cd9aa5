//===- Hip.cpp - A HIP library that records and runs nothing --------------===//

#include "Hip.h"

#include <cstdlib>
#include <cstring>
#include <deque>
#include <utility>

using mock::hip;

mock::Hip mock::hip;

struct ihipModule_t {
  int device;
  const void *image;
};

namespace {

constexpr int kDevices = 2;

std::deque<ihipModule_t> modules;
thread_local int current = 0;
thread_local hipError_t lastError = hipSuccess;
thread_local hipStreamCaptureMode captureMode = hipStreamCaptureModeGlobal;

hipError_t require(bool condition, hipError_t error = hipErrorInvalidValue) {
  return condition ? hipSuccess : lastError = error;
}

hipError_t unsafeUnderCapture() {
  return require(!hip.capturing || captureMode == hipStreamCaptureModeRelaxed,
                 hipErrorStreamCaptureUnsupported);
}

} // namespace

hipError_t hipGetDeviceCount(int *count) { return *count = kDevices, hipSuccess; }
hipError_t hipGetDevice(int *device) { return *device = current, hipSuccess; }
hipError_t hipSetDevice(int device) { return current = device, require(device < kDevices); }
hipError_t hipDeviceSynchronize() { return ++hip.waits, unsafeUnderCapture(); }
hipError_t hipGetLastError() { return std::exchange(lastError, hipSuccess); }
const char *hipGetErrorString(hipError_t) { return "mocked"; }

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  std::memset(static_cast<void *>(properties), 'x', sizeof(*properties));
  std::strncpy(properties->gcnArchName, hip.architecture, sizeof(properties->gcnArchName) - 1);
  return require(device < kDevices);
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
  const bool count = attribute == hipDeviceAttributeMultiprocessorCount;
  *value = count ? 304 : 64 << 10;
  return require(device < kDevices &&
                 (count || attribute == hipDeviceAttributeMaxSharedMemoryPerBlock));
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  return std::swap(*mode, captureMode), hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  if (hip.rejectsImages)
    return lastError = hipErrorNoBinaryForGpu;
  ++hip.loads;
  *module = &modules.emplace_back(ihipModule_t{current, image});
  return unsafeUnderCapture();
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
  *function = reinterpret_cast<hipFunction_t>(module);
  return require(*name != '\0');
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gridX, unsigned gridY,
                                 unsigned gridZ, unsigned blockX, unsigned blockY, unsigned blockZ,
                                 unsigned sharedBytes, hipStream_t stream, void **parameters,
                                 void **extra) {
  const auto *module = reinterpret_cast<hipModule_t>(function);
  const auto *arguments = static_cast<const char *>(parameters[0]);
  hip.launches.push_back({current, gridX, blockX, sharedBytes, stream, module->image,
                          std::vector<char>(arguments, arguments + hip.argumentBytes)});
  return require(module->device == current && gridY * gridZ * blockY * blockZ == 1 && !extra);
}

hipError_t hipHostMalloc(void **memory, size_t bytes, unsigned flags) {
  *memory = std::memset(std::malloc(bytes), 0xab, bytes);
  // Without coherence, the host would see a fault only after it had waited for the device.
  return flags == (hipHostMallocMapped | hipHostMallocCoherent) ? unsafeUnderCapture()
                                                                : require(false);
}
hipError_t hipHostGetDevicePointer(void **address, void *memory, unsigned flags) {
  return *address = memory, require(flags == 0);
}

hipError_t hipMallocAsync(void **address, size_t bytes, hipStream_t) {
  return *address = std::malloc(bytes), hipSuccess;
}
hipError_t hipFreeAsync(void *address, hipStream_t) { return std::free(address), hipSuccess; }
hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind kind,
                          hipStream_t) {
  return std::memcpy(to, from, bytes), require(kind == hipMemcpyDefault);
}
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
  *stream = static_cast<hipStream_t>(std::malloc(1));
  return require(flags == hipStreamNonBlocking);
}
hipError_t hipStreamSynchronize(hipStream_t) { return unsafeUnderCapture(); }
hipError_t hipStreamDestroy(hipStream_t stream) { return std::free(stream), hipSuccess; }
