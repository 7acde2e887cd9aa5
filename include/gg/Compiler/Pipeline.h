//===- Pipeline.h - From grouped_mm IR to the LLVM dialect ------*- C++ -*-===//

#ifndef GG_COMPILER_PIPELINE_H
#define GG_COMPILER_PIPELINE_H

#include "gg/Conversion/PlanAttribute.h"

#include <cstdint>
#include <string>
#include <vector>

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace gg {

struct Target;

struct PipelineOptions {
  /// Without elision the result has the same bits, and takes longer.
  bool elidePadding = true;
  /// Of the CPU: the vector unit that kernels are shaped for, and the extensions that they may use.
  std::string vectors = {};
  std::vector<std::string> extensions = {};
};

/// Adds every pass to a manager of `builtin.module`. Each function that holds `grouped_mm` ops
/// becomes one or more `llvm.func` kernels for `target`.
void buildPipeline(mlir::OpPassManager &manager, const Target &target,
                   const PipelineOptions &options = {});
/// Its two halves: from any function to one for each kernel, and from those to the LLVM dialect.
void buildProgramPipeline(mlir::OpPassManager &manager, const Target &target);
void buildKernelPipeline(mlir::OpPassManager &manager, const Target &target,
                         const PipelineOptions &options = {});

/// Registers gg's dialects and the upstream ones that its passes read or write.
void registerDialects(mlir::DialectRegistry &registry);

/// Registers gg's passes and `--gg-pipeline` for use on a command line.
void registerPasses();

/// The `expected_rows` to compile for when a call has `rows` along the ragged dimension and
/// `groups` groups. For one number of groups it takes at most four values. `bits` are those of the
/// narrower operand's elements. A name that is no target's stands for the CPU.
int64_t representativeRowsFor(int64_t rows, int64_t groups, llvm::StringRef target, int bits);

} // namespace gg

#endif // GG_COMPILER_PIPELINE_H
