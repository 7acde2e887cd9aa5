//===- Planner.h - Where each tensor lies, and each launch ------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_PLANNER_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_PLANNER_H

#include "Kernels.h"
#include "gg/Runtime/ProgramPlan.h"

namespace gg::grouped_mm {

// Both take a function that `splitOff` has rewritten.

/// Whether it is one kernel as it stands, which takes the function's buffers.
bool isOneKernel(mlir::func::FuncOp function);

/// Outlines each kernel. `buffers` gets the function's: its arguments, then each result that does
/// not accumulate or scatter onto an argument.
mlir::FailureOr<VariantPlan> planLaunches(mlir::func::FuncOp function, Kernels &kernels,
                                          std::vector<BufferPlan> &buffers);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_PLANNER_H
