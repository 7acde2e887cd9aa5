//===- Overlap.h - Hiding a K step's copies behind its products -*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_TILETOROCDL_OVERLAP_H
#define GG_LIB_CONVERSION_TILETOROCDL_OVERLAP_H

#include "gg/Dialect/Tile/Emitter.h"

namespace gg {

/// Adds the scheduling barriers that keep the loads of each K loop in flight while it multiplies.
void overlapCopies(tile::KernelOp kernel);

} // namespace gg

#endif // GG_LIB_CONVERSION_TILETOROCDL_OVERLAP_H
