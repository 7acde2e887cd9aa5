//===- RowOps.h - Ops on rows, around the products --------------*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_ROWOPS_H
#define GG_DIALECT_GROUPEDMM_ROWOPS_H

#include "gg/Dialect/GroupedMM/Fusion.h"

namespace gg::grouped_mm {

/// Whether an op is one of RowOps.td.
inline bool isRowOp(mlir::Operation *op) {
  return llvm::isa<AmaxOp, CombineOp, HistogramOp, QuantizeOp, RouteOp, SumRowsOp>(op);
}

/// One for each operand of a verified row op, then one for each result.
llvm::SmallVector<Buffer> getRowBuffers(mlir::Operation *op);

/// A swizzled scale lies in tiles of this many rows by this many blocks.
constexpr int kSwizzledRows = 128, kSwizzledBlocks = 4;

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_ROWOPS_H
