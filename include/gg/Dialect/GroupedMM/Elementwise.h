//===- Elementwise.h - Kernels for what cannot fuse -------------*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_ELEMENTWISE_H
#define GG_DIALECT_GROUPEDMM_ELEMENTWISE_H

#include "mlir/Pass/Pass.h"

namespace mlir {
class RewriterBase;
} // namespace mlir

namespace gg::grouped_mm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gg/Dialect/GroupedMM/Elementwise.h.inc"

/// Whether the op is a `linalg.generic` on tensors whose loops are all parallel, and whose results
/// have the identity map: what `generalize` makes, and `--gg-lower-elementwise` takes.
bool isGeneralized(mlir::Operation *op);

/// Replaces an op on tensors by such generics, with results of the same types. Each writes into a
/// `tensor.empty` whose sizes come from `tensor.dim`, and never reads it. Their bodies may capture
/// scalars and tensors, and count on a `tensor.extract` that is out of bounds to give zero. The
/// arith, linalg, scf and tensor dialects must be loaded.
///
/// Takes every structured linalg op whose results have projected permutations as maps (a reduction
/// becomes an `scf.for`); `linalg.softmax`; elementwise arith and math ops; constants;
/// `grouped_mm.gather`; and tensor's `extract_slice`, `insert_slice`, `insert`, `splat`,
/// `from_elements`, `generate`, `pad`, `concat`, `collapse_shape`, `expand_shape` and `reshape`. On
/// anything else it fails, with no change and no diagnostic.
///
/// A `grouped_mm.scatter` needs no generic: `--gg-lower-elementwise` takes a function that holds
/// one and nothing else, and writes its `into` in place.
mlir::LogicalResult generalize(mlir::RewriterBase &rewriter, mlir::Operation *op);

/// Computes a generalized op's result within those that take it as an input, where that saves a
/// trip through memory, or where no buffer could hold it: i1, index, f64, rank 0.
void mergeGenerics(mlir::Block &block);

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_ELEMENTWISE_H
