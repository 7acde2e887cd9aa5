//===- Gpu.h - A device of either vendor ------------------------*- C++ -*-===//

#ifndef GG_RUNTIME_GPU_H
#define GG_RUNTIME_GPU_H

#include "gg/Runtime/Status.h"

#include <functional>
#include <memory>
#include <string_view>

namespace gg {

struct GpuFacts {
  /// As in "sm_90" or "gfx942".
  std::string architecture;
  int multiprocessors = 0;
  /// The most shared memory that a block can have.
  int blockSharedBytes = 0;
};

/// Whether a device can run a target's code that needs so much shared memory, and if not, why.
Status checkRunnable(const GpuFacts &facts, std::string_view target, int sharedBytes);

class Gpu {
public:
  /// Loads the vendor's driver if it has not been. It creates no context.
  static Result<std::unique_ptr<Gpu>> open(GgDevice device);
  virtual ~Gpu() = default;

  virtual Result<GpuFacts> facts() = 0;
  virtual Status synchronize() = 0;
  /// In the order of a stream's work, so without a wait. A graph can capture both.
  virtual Result<void *> allocateOn(void *stream, size_t bytes) = 0;
  virtual Status releaseOn(void *stream, void *memory) = 0;

  // A launch needs none of these. They serve trials of a kernel.

  /// From the host or to it.
  virtual Status copyOn(void *stream, void *to, const void *from, size_t bytes) = 0;
  virtual Status waitFor(void *stream) = 0;
  /// Gives `work` a stream that neither waits for any other nor disturbs a graph's capture.
  virtual Status aside(const std::function<Status(void *stream)> &work) = 0;
};

/// The first GPU that has a working driver, else the CPU.
GgDevice defaultDevice();

} // namespace gg

#endif // GG_RUNTIME_GPU_H
