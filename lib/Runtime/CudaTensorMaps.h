//===- CudaTensorMaps.h - Encoding tensor maps, and reusing them -*- C++ -*-===//

#ifndef GG_LIB_RUNTIME_CUDATENSORMAPS_H
#define GG_LIB_RUNTIME_CUDATENSORMAPS_H

#include "gg/Runtime/Executable.h"

namespace gg::cuda {

/// Writes the plan's tensor maps into a block that `fillArguments` has filled. The context whose id
/// is `context` must be current.
Status fillTensorMaps(const Launch &launch, uint64_t context, ArgumentBlock &block);

} // namespace gg::cuda

#endif // GG_LIB_RUNTIME_CUDATENSORMAPS_H
