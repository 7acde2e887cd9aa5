//===- Devices.cpp - Which target a device gets ---------------------------===//

#include "gg/Compiler/Compiler.h"
#include "gg/Compiler/Files.h"
#include "gg/Runtime/Gpu.h"
#include "gg/Target/Target.h"

using namespace gg;

Result<const Target *> gg::targetNamed(llvm::StringRef name) {
  if (const Target *target = findTarget(name))
    return target;
  return invalidArgument(describeUnknownTarget(name));
}

/// The chip's own target, else the one with the most shared memory whose code it can run.
static Result<const Target *> bestTarget(const GpuFacts &facts) {
  if (const Target *own = findTarget(facts.architecture))
    return own;
  const Target *best = nullptr;
  for (const Target &target : allTargets()) {
    if (!checkRunnable(facts, target.name, target.blockSharedBytes).failed() &&
        (!best || target.blockSharedBytes > best->blockSharedBytes))
      best = &target;
  }
  if (best)
    return best;
  return deviceFailure("gg cannot generate code for this device: " +
                       describeUnknownTarget(facts.architecture));
}

Result<const Target *> gg::targetOf(GgDevice device) {
  if (device.kind == GG_DEVICE_CPU)
    return targetNamed("cpu");
  Result<std::unique_ptr<Gpu>> gpu = Gpu::open(device);
  if (gpu.failed())
    return gpu.status();
  Result<GpuFacts> facts = (*gpu)->facts();
  if (facts.failed())
    return facts.status();

  const llvm::StringRef chosen = environment("GG_TARGET");
  if (chosen.empty())
    return bestTarget(*facts);
  Result<const Target *> target = targetNamed(chosen);
  const Status status =
      target.failed() ? target.status() : checkRunnable(*facts, (*target)->name, 0);
  if (status.failed())
    return invalidArgument("GG_TARGET: " + status.message);
  return target;
}
