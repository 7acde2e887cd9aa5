//===- Executable.h - Code that a plan describes ----------------*- C++ -*-===//

#ifndef GG_RUNTIME_EXECUTABLE_H
#define GG_RUNTIME_EXECUTABLE_H

#include "gg/Runtime/Arguments.h"

#include <climits>
#include <memory>

namespace gg {

/// A launch whose buffers have been checked.
struct Launch {
  const LaunchPlan &plan;
  const Signature &signature;
  const GgBuffer *buffers;
  int device;
  void *stream;
  /// The most multiprocessors, or cores, that it may use.
  int multiprocessors = INT_MAX;
};

/// One way to run a kernel: through a driver, natively on the CPU, or emulated.
class Executable {
public:
  virtual ~Executable() = default;
  virtual GgDeviceKind deviceKind() const = 0;
  /// May be called from several threads at once.
  virtual Status launch(const Launch &launch) = 0;
};

/// `scratch` is the worker's own: the plan's `sharedBytes`, aligned to a cache line.
using CpuEntry = void (*)(const void *block, int32_t worker, int32_t workers, void *scratch);

/// Runs a kernel of the "cpu" target, which `owner` keeps in memory.
std::unique_ptr<Executable> makeCpuExecutable(CpuEntry entry, std::shared_ptr<void> owner);

/// Takes a cubin or PTX, an hsaco or a shared object, as the plan's target says. `ptx` is compiled
/// by the driver if that rejects the cubin. GPU code meets its driver at the first launch.
Result<std::unique_ptr<Executable>> loadExecutable(const LaunchPlan &plan, std::string code,
                                                   std::string ptx = {});

/// The kind of device that runs a target's code natively.
GgDeviceKind deviceKindOf(std::string_view target);

/// A kernel's plan and its code.
class CompiledKernel {
public:
  CompiledKernel(LaunchPlan plan, std::unique_ptr<Executable> executable);
  CompiledKernel(const CompiledKernel &) = delete;
  CompiledKernel &operator=(const CompiledKernel &) = delete;

  Status checkDevice(GgDevice device) const;
  /// Takes buffers that the signature has checked.
  Status queue(const GgBuffer *checked, GgDevice device, void *stream) const;

  const LaunchPlan plan;
  const Signature signature;

private:
  const std::unique_ptr<Executable> executable;
};

} // namespace gg

#endif // GG_RUNTIME_EXECUTABLE_H
