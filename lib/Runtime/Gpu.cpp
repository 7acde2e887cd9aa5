//===- Gpu.cpp - A device of either vendor --------------------------------===//

#include "Backends.h"

#include <charconv>

using namespace gg;

namespace {

/// 90 for "sm_90a".
int capability(std::string_view name) {
  int number = 0;
  std::from_chars(name.data() + 3, name.data() + name.size(), number);
  return number;
}

/// PTX runs on every later NVIDIA chip, unless its target ends in "a". AMD code runs on one chip.
bool understands(std::string_view architecture, std::string_view target) {
  if (deviceKindOf(architecture) != GG_DEVICE_CUDA || deviceKindOf(target) != GG_DEVICE_CUDA)
    return architecture == target;
  return target.back() == 'a' ? capability(architecture) == capability(target)
                              : capability(architecture) >= capability(target);
}

} // namespace

Status gg::checkRunnable(const GpuFacts &facts, std::string_view target, int sharedBytes) {
  const std::string subject = "code for target " + std::string(target) +
                              " cannot run on this device, which is " + facts.architecture;
  if (!understands(facts.architecture, target))
    return invalidArgument(subject);
  if (sharedBytes > facts.blockSharedBytes)
    return invalidArgument(subject + ": it needs " + std::to_string(sharedBytes) +
                           " bytes of shared memory, and the device has " +
                           std::to_string(facts.blockSharedBytes));
  return {};
}

Status gg::checkDeviceIndex(const char *vendor, int index, int count) {
  if (index >= 0 && index < count)
    return {};
  return deviceFailure(std::string("there is no ") + vendor + " device " + std::to_string(index) +
                       "; the driver sees " + std::to_string(count));
}

Result<std::unique_ptr<Gpu>> Gpu::open(GgDevice device) {
  if (device.kind == GG_DEVICE_CUDA)
    return openCudaGpu(device.index);
  if (device.kind == GG_DEVICE_HIP)
    return openHipGpu(device.index);
  return invalidArgument("device kind " + std::to_string(device.kind) + " is not a kind of GPU");
}

GgDevice gg::defaultDevice() {
  for (const GgDeviceKind kind : {GG_DEVICE_CUDA, GG_DEVICE_HIP})
    if (!Gpu::open({kind, 0}).failed())
      return {kind, 0};
  return {GG_DEVICE_CPU, 0};
}
