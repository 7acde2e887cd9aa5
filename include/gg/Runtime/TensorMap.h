//===- TensorMap.h - What a descriptor of whole-tile copies says -*- C++ -*-===//

#ifndef GG_RUNTIME_TENSORMAP_H
#define GG_RUNTIME_TENSORMAP_H

#include "gg/Runtime/LaunchPlan.h"

namespace gg {

/// The map that an `ArgumentPlan` asks for, before a driver encodes it. Dimensions count from the
/// innermost, whose stride is one element and is left out. The other strides are bytes.
struct TensorMap {
  void *address;
  uint64_t sizes[5];
  uint64_t strides[4];
  uint32_t rank;
  uint32_t boxColumns = 0, boxRows = 0;
  /// The length of a box's rows, and the width of their swizzle.
  uint32_t rowBytes = 0;

  /// Sets everything but the box. An element has `bits`.
  Status setBuffer(const BufferPlan &plan, const GgBuffer &buffer, int bits, bool ragged);
  void setBox(const ArgumentPlan &argument, int bits);
};

} // namespace gg

#endif // GG_RUNTIME_TENSORMAP_H
