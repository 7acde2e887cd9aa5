//===- Body.h - A loop nest's scalar ops, on whole runs ---------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_ELEMENTWISE_BODY_H
#define GG_LIB_DIALECT_GROUPEDMM_ELEMENTWISE_BODY_H

#include "Runs.h"

#include "mlir/IR/IRMapping.h"

namespace gg::grouped_mm {

/// A run that a lane works on.
struct Item {
  Run run;
  /// Whether its results are stored. It lies within the loops either way.
  mlir::Value active;
  /// What the lane holds for each value of the body.
  mlir::IRMapping held;
};

/// Whether the body has loops or branches. If so, a lane takes one element at a time.
bool hasControlFlow(const LoopNest &nest);

/// The longest run along `loop` whose `tensor.extract` ops neighbouring lanes can still coalesce.
int limitRunByExtracts(const LoopNest &nest, int loop);

/// Emits the body for each item, which must hold its reads. It goes op by op, so that the items'
/// loads are in flight together.
void emitBody(RowKernel &e, const LoopNest &nest, llvm::MutableArrayRef<Item> items);

/// A lane makes a run of no more accesses than this, as each spreads a warp's over more sectors.
constexpr int kMostPieces = 8;

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_ELEMENTWISE_BODY_H
