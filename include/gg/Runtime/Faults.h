//===- Faults.h - Bad offsets that only a kernel could see ------*- C++ -*-===//
//
// A fault stays with the stream of its launch. One that nobody has taken is printed when the
// process ends. A child process forgets them all, because a driver's memory may not survive a fork.
//
//===----------------------------------------------------------------------===//

#ifndef GG_RUNTIME_FAULTS_H
#define GG_RUNTIME_FAULTS_H

#include "gg/Runtime/Offsets.h"

#include <functional>

namespace gg {

/// Launches that run in order. On the CPU they are those of one thread.
struct Stream {
  Stream(GgDevice device, void *handle);

  bool operator==(const Stream &other) const {
    return handle == other.handle && thread == other.thread && device.kind == other.device.kind &&
           device.index == other.device.index;
  }

  GgDevice device;
  uintptr_t handle;
  /// Not 0 where the handle means another stream in each thread.
  uint64_t thread = 0;
};

/// Host memory that the kernels of one place, a CUDA context or a HIP device, can write.
struct FaultPage {
  static constexpr size_t kBytes = 4096;

  void *onHost, *onDevice;
  /// Waits for those kernels as the process ends. False if the memory has gone with its context.
  std::function<bool()> settle;
};

/// Where a stream's kernels report, as they address it. Null until `addFaultRecord` has made it.
void *findFaultRecord(const Stream &stream, uint64_t place);
/// It calls `pin` if the place's last page is full. Records last as long as the process.
Result<void *> addFaultRecord(const Stream &stream, uint64_t place,
                              const std::function<Result<FaultPage>()> &pin);

/// This thread's record for emulated kernels, which report faults as late as a device would.
FaultRecord *hostFaultRecord();

/// Keeps the failure of a call that cannot return one, unless the stream has an earlier one.
void deferFailure(const Stream &stream, Status failure);

/// Reports and clears what a stream's calls and kernels have left. Where that is nothing, it only
/// reads memory.
Status takeFault(const Stream &stream);
/// The same for all streams.
Status takeFault();

} // namespace gg

#endif // GG_RUNTIME_FAULTS_H
