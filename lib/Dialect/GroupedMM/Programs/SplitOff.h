//===- SplitOff.h - Giving each op a kernel to be in ------------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_SPLITOFF_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_SPLITOFF_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gg::grouped_mm {

/// Rewrites a function until each op that makes a tensor joins a matmul; or is a row op, a scatter
/// or a generic that captures only tensors; or is a view, a `tensor.empty`, or a constant that
/// kernels hold. A scalar argument becomes a tensor of one element.
mlir::LogicalResult splitOff(mlir::func::FuncOp function);

void eraseUnused(mlir::Block &block);

/// Whether the kernel of this use holds the constant itself.
bool isHeldConstant(mlir::OpOperand &use);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_SPLITOFF_H
