//===- Elements.h - Moving a strided buffer's elements by hand --*- C++ -*-===//

#ifndef GG_LIB_CAPI_ELEMENTS_H
#define GG_LIB_CAPI_ELEMENTS_H

#include "gg/Runtime/Gpu.h"

#include <vector>

namespace gg {

/// A buffer whose places have `bits` each. An FP4 element lies in the low bits of a wider place.
struct Elements {
  GgBuffer buffer;
  int bits;
};

/// The slow way to a device's memory, for buffers that no kernel can take. On a GPU each step waits
/// for the device.
class DeviceMemory {
public:
  explicit DeviceMemory(GgDevice device) : device(device) {}
  DeviceMemory(const DeviceMemory &) = delete;
  DeviceMemory &operator=(const DeviceMemory &) = delete;
  ~DeviceMemory();

  /// Room for the same elements, in lines that start on 16 bytes. It lasts as long as this does.
  Result<Elements> allocateLike(const GgBuffer &buffer, int bits, bool columnMajor);
  Status copy(const Elements &from, const Elements &to);
  /// With every bit set, each type of results and scales is NaN.
  Status setAllBits(const Elements &to);

private:
  Status prepare();
  template <typename Work>
  Status onHost(const Elements &elements, bool changes, Work work);

  const GgDevice device;
  std::unique_ptr<Gpu> gpu;
  std::vector<void *> allocations;
};

int64_t countElements(const GgBuffer &buffer);

} // namespace gg

#endif // GG_LIB_CAPI_ELEMENTS_H
