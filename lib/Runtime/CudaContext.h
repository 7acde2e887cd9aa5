//===- CudaContext.h - The context that a launch runs in --------*- C++ -*-===//

#ifndef GG_LIB_RUNTIME_CUDACONTEXT_H
#define GG_LIB_RUNTIME_CUDACONTEXT_H

#include "gg/Runtime/Faults.h"
#include "gg/Runtime/Gpu.h"

namespace gg::cuda {

struct Context {
  /// A handle can be given out again after its context is destroyed. An id cannot.
  unsigned long long id;
  /// The device's index.
  int device;
};

/// Keeps the thread's context if it is of the device, and otherwise makes the device's primary
/// context current until the scope ends.
class ContextScope {
public:
  ContextScope() = default;
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope();

  Status enter(int device);
  const Context &context() const { return *current; }

private:
  const Context *current = nullptr;
  bool pushed = false;
};

Result<GpuFacts> factsOf(int device);

/// `context` is the current one.
Result<FaultPage> pinPage(const Context &context);

} // namespace gg::cuda

#endif // GG_LIB_RUNTIME_CUDACONTEXT_H
