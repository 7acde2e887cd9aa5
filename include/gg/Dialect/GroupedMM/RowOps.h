//===- RowOps.h - Ops on rows, around the products --------------*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_ROWOPS_H
#define GG_DIALECT_GROUPEDMM_ROWOPS_H

#include "gg/Dialect/GroupedMM/Fusion.h"

namespace gg::grouped_mm {

/// Whether an op is one of RowOps.td, or a dequantize that stands apart.
inline bool isRowOp(mlir::Operation *op) {
  return llvm::isa<AmaxOp, CombineOp, HistogramOp, QuantizeOp, RouteOp, SumRowsOp>(op) ||
         (llvm::isa<DequantizeOp>(op) && op->hasAttr(kApartAttribute));
}

/// One for each operand of a verified row op, then one for each result.
llvm::SmallVector<Buffer> getRowBuffers(mlir::Operation *op);

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_ROWOPS_H
