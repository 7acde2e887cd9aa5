//===- Shapes.h - The sizes of results, and casts that hide them -*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_SHAPES_H
#define GG_DIALECT_GROUPEDMM_SHAPES_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "mlir/IR/PatternMatch.h"

namespace gg::grouped_mm {

/// The dimension that offsets split, or that counts mask.
inline char raggedSymbol(Form form) {
  return form == Form::RaggedK ? 'K' : form == Form::RaggedN ? 'N' : 'M';
}

/// A length that is `known`, or else `ceil(size(tensor, dim) * times / over)`. With neither,
/// nothing tells it.
struct Length {
  int64_t known = mlir::ShapedType::kDynamic;
  mlir::Value tensor;
  int64_t dim = 0, times = 1, over = 1;

  static Length of(mlir::Value tensor, int64_t dim) {
    return {mlir::ShapedType::kDynamic, tensor, dim};
  }
  int64_t from(int64_t size) const;
  mlir::OpFoldResult build(mlir::OpBuilder &b, mlir::Location at) const;
};

/// Of a matmul's dimension 'G', 'M', 'N' or 'K', and of a result of one of the dialect's ops.
Length measure(MatmulOp op, char symbol);
Length measure(mlir::OpResult result, int64_t dim);

/// The length of a matmul's dimension 'G', 'M', 'N' or 'K', from the tensors that its kernel reads.
mlir::OpFoldResult buildExtent(mlir::OpBuilder &b, MatmulOp op, char symbol);

/// The dynamic sizes of a result of one of the dialect's ops, from the tensors that its kernel
/// reads. It fails where they do not tell, as for a dynamic number of parts of `amax`.
mlir::FailureOr<llvm::SmallVector<mlir::Value>> buildDynamicSizes(mlir::OpBuilder &b,
                                                                  mlir::OpResult result);

/// The size of a tensor's dimension, as far as the casts and the dialect's ops before it tell.
int64_t findStaticSize(mlir::Value tensor, int64_t dim);

/// Lets an op read past the casts that hide its operands' sizes, and puts what follows from them in
/// its results' types. It fails, and changes nothing, if there are none or the op would be invalid.
mlir::LogicalResult foldCasts(mlir::RewriterBase &rewriter, mlir::Operation *op);

/// Verifies an op and reports nothing.
bool isValid(mlir::Operation *op);

/// Takes the dialect's encodings out of every type within `root`, as other tools cannot parse them.
void eraseLayouts(mlir::Operation *root);

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_SHAPES_H
