//===- GroupedMMToLinalg.h - The portable meaning of each op ----*- C++ -*-===//

#ifndef GG_CONVERSION_GROUPEDMMTOLINALG_H
#define GG_CONVERSION_GROUPEDMMTOLINALG_H

#include "mlir/Pass/Pass.h"

namespace mlir {
class RewriterBase;
} // namespace mlir

namespace gg {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gg/Conversion/GroupedMMToLinalg.h.inc"

/// Replaces one op with linalg, scf, tensor, arith and math ops, whose dialects must be loaded.
/// Results keep their types. A `dequantize` or a `gather` becomes one all-parallel `linalg.generic`
/// onto a `tensor.empty`. It reports an op that cannot go before its users: a matmul that has an
/// epilogue, or a `dequantize` that needs a matmul's offsets. A block must be expanded first.
llvm::LogicalResult convertToLinalg(mlir::RewriterBase &rewriter, mlir::Operation *op);

} // namespace gg

#endif // GG_CONVERSION_GROUPEDMMTOLINALG_H
