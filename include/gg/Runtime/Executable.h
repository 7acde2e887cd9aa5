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

using CpuEntry = void (*)(const void *block, int32_t worker, int32_t workers);

/// Runs a kernel of the "cpu" target, which `owner` keeps in memory.
std::unique_ptr<Executable> makeCpuExecutable(CpuEntry entry, std::shared_ptr<void> owner);

/// Takes a cubin or PTX, an hsaco or a shared object, as the plan's target says. `ptx` is compiled
/// by the driver if that rejects the cubin. GPU code meets its driver at the first launch.
Result<std::unique_ptr<Executable>> loadExecutable(const LaunchPlan &plan, std::string code,
                                                   std::string ptx = {});

/// The kind of device that runs a target's code natively.
GgDeviceKind deviceKindOf(std::string_view target);

} // namespace gg

/// A plan and its code.
struct GgKernel {
public:
  GgKernel(gg::LaunchPlan plan, std::unique_ptr<gg::Executable> executable);
  GgKernel(const GgKernel &) = delete;
  GgKernel &operator=(const GgKernel &) = delete;

  const std::string &planJson() const { return json; }
  gg::Status launch(const GgBuffer *buffers, size_t count, GgDevice device, void *stream);

private:
  const gg::LaunchPlan plan;
  const std::string json;
  const gg::Signature signature;
  const std::unique_ptr<gg::Executable> executable;
};

#endif // GG_RUNTIME_EXECUTABLE_H
