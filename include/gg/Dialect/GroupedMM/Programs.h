//===- Programs.h - From a function to kernels and launches -----*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_PROGRAMS_H
#define GG_DIALECT_GROUPEDMM_PROGRAMS_H

#include "gg/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace gg::grouped_mm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gg/Dialect/GroupedMM/Programs.h.inc"

/// Marks a function that is one kernel, and is split no further.
constexpr llvm::StringLiteral kKernelAttribute = "gg.kernel";
/// On a module: for each function that was split, its `name`, its `kernels` and its draft `plan`.
constexpr llvm::StringLiteral kProgramsAttribute = "gg.programs";

/// Directly in a function, once its calls are inlined.
constexpr size_t kMaxProgramOps = 4096;

bool holdsGroupedOps(mlir::Operation *function);

/// Replaces each `moe` and `moe_backward` within `root`. It needs the dialects that
/// `--gg-expand-blocks` loads. With a `target`, the ops may suit only that one.
llvm::LogicalResult expandBlocks(mlir::Operation *root, const Target *target = nullptr);

/// As `roundRows`, for the `expected_rows` of those two ops.
int64_t roundBlockRows(int64_t rows, int64_t groups, const Target *target, bool quantized);

/// A `linalg.generic` that fills `to`. The map leads from its positions to those of `from`.
mlir::Value buildCopy(mlir::ImplicitLocOpBuilder &b, mlir::Value from, mlir::Value to,
                      mlir::AffineMap map);

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_PROGRAMS_H
