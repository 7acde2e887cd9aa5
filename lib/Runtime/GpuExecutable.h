//===- GpuExecutable.h - What both vendors' launchers do --------*- C++ -*-===//

#ifndef GG_LIB_RUNTIME_GPUEXECUTABLE_H
#define GG_LIB_RUNTIME_GPUEXECUTABLE_H

#include "gg/Runtime/AppendOnlyList.h"
#include "gg/Runtime/Executable.h"
#include "gg/Runtime/Faults.h"

#include <algorithm>
#include <mutex>

namespace gg {

/// A kernel as one CUDA context or one HIP device has loaded it.
struct LoadedKernel {
  void *function = nullptr;
  /// The blocks that fill the device, which has so many multiprocessors.
  int blocks = 0;
  int multiprocessors = 0;

  bool isLimited(const Launch &launch) const { return launch.multiprocessors < multiprocessors; }

  /// A device spreads blocks over its idle multiprocessors before it doubles up on any, so only the
  /// number of blocks bounds how many it uses. A cluster cannot be split.
  int blocksOf(const Launch &launch) const {
    const int cluster = launch.plan.clusterBlocks;
    return isLimited(launch)
               ? std::min(blocks, std::max(launch.multiprocessors / cluster, 1) * cluster)
               : blocks;
  }
};

/// While any stream is being captured, the default mode forbids loading, allocating and waiting.
template <typename Work>
auto despiteCapture(int (*exchangeCaptureMode)(int *), int relaxedMode, Work work) {
  int mode = relaxedMode;
  const bool exchanged = exchangeCaptureMode(&mode) == 0;
  auto result = work();
  if (exchanged)
    exchangeCaptureMode(&mode);
  return result;
}

/// Loads its code once in each place. It never unloads it: launches may be under way, and a graph
/// that captured one may be replayed at any later time.
class GpuExecutable : public Executable {
protected:
  /// A CUDA context or a HIP device, which is the thread's current one.
  struct Place {
    uint64_t id;
    int (*exchangeCaptureMode)(int *);
    int relaxedMode;

    template <typename Work>
    auto despiteCapture(Work work) const {
      return gg::despiteCapture(exchangeCaptureMode, relaxedMode, work);
    }
  };

  /// `load` returns a Result<LoadedKernel>. Calls of it never overlap, even for different kernels.
  template <typename Load>
  Result<LoadedKernel> loadOnce(const Place &place, Load load) {
    auto matches = [&](const auto &entry) { return entry.first == place.id; };
    if (const auto *entry = loaded.find(matches))
      return entry->second;
    const std::lock_guard lock(loading);
    if (const auto *entry = loaded.find(matches))
      return entry->second;
    Result<LoadedKernel> kernel = place.despiteCapture(load);
    if (!kernel.failed())
      loaded.add({place.id, *kernel});
    return kernel;
  }

  /// Where the launch reports bad offsets. `pin` returns a Result<FaultPage>.
  template <typename Pin>
  Result<void *> faultRecordOf(const Launch &launch, const Place &place, Pin pin) const {
    const Stream stream({deviceKind(), launch.device}, launch.stream);
    if (void *known = findFaultRecord(stream, place.id))
      return known;
    return addFaultRecord(stream, place.id, [&] { return place.despiteCapture(pin); });
  }

private:
  static inline std::mutex loading;
  AppendOnlyList<std::pair<uint64_t, LoadedKernel>> loaded;
};

} // namespace gg

#endif // GG_LIB_RUNTIME_GPUEXECUTABLE_H
