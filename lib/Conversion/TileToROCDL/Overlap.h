//===- Overlap.h - Hiding a K step's copies behind its products -*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_TILETOROCDL_OVERLAP_H
#define GG_LIB_CONVERSION_TILETOROCDL_OVERLAP_H

#include "gg/Dialect/Tile/Emitter.h"

namespace gg {

/// Adds the scheduling barriers that keep the loads of each K loop in flight while it multiplies.
void overlapCopies(tile::KernelOp kernel, const Config &config);

/// The same value in vector registers, through an instruction that is empty but cannot be moved.
mlir::Value hideFromLlvm(tile::Emitter &e, mlir::Value value);

} // namespace gg

#endif // GG_LIB_CONVERSION_TILETOROCDL_OVERLAP_H
