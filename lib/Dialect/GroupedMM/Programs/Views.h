//===- Views.h - Ops that only look at a tensor another way -----*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_VIEWS_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_VIEWS_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"

namespace gg::grouped_mm {

/// For each dimension of a view, that of the tensor under it; or -1 for a new one of length 1.
using Dims = std::vector<int>;

Dims allDims(int64_t rank);
/// Those of a view of a view.
Dims compose(const Dims &inner, const Dims &outer);
/// How a tensor of this rank looks from its view.
Dims invert(const Dims &dims, int64_t rank);

/// For a transpose, a cast, or a reshape that adds or drops dimensions of 1: how its result looks
/// at its first operand.
std::optional<Dims> getViewDims(mlir::Operation *op);

/// With its last two dimensions swapped, in the layout that needs no copy. A `dequantize` or a
/// `gather` stays the last op, so that it can still join a matmul.
mlir::Value buildTranspose(mlir::ImplicitLocOpBuilder &b, mlir::Value matrix);

/// A `tensor.empty` whose dynamic dimensions are as long as these `dims` of `like`.
mlir::Value buildEmpty(mlir::ImplicitLocOpBuilder &b, mlir::RankedTensorType type, mlir::Value like,
                       const Dims &dims);

/// A view of a matrix in memory. `plain` is the alignment of one that has no encoding.
mlir::Value transposeStored(mlir::ImplicitLocOpBuilder &b, mlir::Value matrix, unsigned plain);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_VIEWS_H
