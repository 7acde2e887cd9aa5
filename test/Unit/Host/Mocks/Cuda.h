//===- Cuda.h - A CUDA driver that records and runs nothing -----*- C++ -*-===//
//
// It has two H100s, and refuses what cuda.h says that a driver refuses.
//
//===----------------------------------------------------------------------===//

#ifndef GG_TEST_UNIT_HOST_MOCKS_CUDA_H
#define GG_TEST_UNIT_HOST_MOCKS_CUDA_H

#include <cuda.h>

#include <functional>
#include <string>
#include <vector>

namespace mock {

struct CudaLaunch {
  CUcontext context;
  CUlaunchConfig config;
  unsigned clusterBlocks = 1;
  bool dependent = false;
  std::string image;
  std::vector<char> arguments;
};

/// What the mock writes into a CUtensorMap.
struct TensorMap {
  void *address;
  CUtensorMapDataType type;
  uint32_t rank;
  uint64_t sizes[4], strides[3];
  uint32_t box[4];
  CUtensorMapSwizzle swizzle;
};

struct Cuda {
  int capability = 90;
  int residentClusters = 64;
  size_t argumentBytes = 0;
  bool capturing = false;
  bool rejectsCubins = false;
  bool rejectsPtx = false;
  bool registersMemory = true;
  /// It has 24 multiprocessors.
  void *greenStream = nullptr;
  /// What the device has done by the end of the next wait.
  std::function<void()> queued;

  int loads = 0, encodings = 0, waits = 0, callsWithoutContext = 0;
  std::vector<CudaLaunch> launches;
};
extern Cuda cuda;

/// Its handle may be that of one that has been destroyed.
CUcontext createContext(int device);
void destroyContext(CUcontext context);
CUcontext currentContext();

} // namespace mock

#endif // GG_TEST_UNIT_HOST_MOCKS_CUDA_H
