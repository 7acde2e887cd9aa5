//===- Runs.h - Neighbouring elements, in memory and in a lane --*- C++ -*-===//
//
// A run is held as a vector, or as a scalar if it has one element or all of them are the same.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_ELEMENTWISE_RUNS_H
#define GG_LIB_DIALECT_GROUPEDMM_ELEMENTWISE_RUNS_H

#include "../Rows/RowKernel.h"
#include "LoopNest.h"

namespace gg::grouped_mm {

/// Elements along one loop.
struct Run {
  /// Each loop's index at the first of them.
  Values at;
  int loop, length;
};

/// The type in which a lane holds a scalar: a byte for FP8 and FP4, and 64 bits for an index.
mlir::Type getHeldType(mlir::Type scalar);
mlir::Value toVector(RowKernel &e, mlir::Value run, int length);
mlir::Value elementOf(RowKernel &e, mlir::Value run, int index);
mlir::Value fromElements(RowKernel &e, llvm::ArrayRef<mlir::Value> elements);

/// `length` elements along an argument's contiguous dimension, in accesses of `piece`. Zeros unless
/// `active`.
mlir::Value loadAdjacent(RowKernel &e, mlir::Value tensor, Values indices, int length, int piece,
                         mlir::Value active);
/// An element of a constant. The indices must be within bounds, or all zero.
mlir::Value loadConstant(RowKernel &e, mlir::Value tensor, llvm::ArrayRef<mlir::Value> indices);

mlir::Value readRun(RowKernel &e, const LoopNest &nest, const Access &access, const Run &run);
void writeRun(RowKernel &e, const LoopNest &nest, const Access &access, const Run &run,
              mlir::Value values, mlir::Value active);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_ELEMENTWISE_RUNS_H
