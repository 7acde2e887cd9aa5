//===- ArgumentBlock.h - A kernel's one parameter ---------------*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_TILETOLLVM_ARGUMENTBLOCK_H
#define GG_LIB_CONVERSION_TILETOLLVM_ARGUMENTBLOCK_H

#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Runtime/LaunchPlan.h"

namespace gg {

/// Gives out a field of the block the first time that the kernel reads it, and keeps the plan that
/// tells a host what to put there.
class ArgumentBlock {
public:
  /// Reports a function that is more than the kernel: it could not be launched as one.
  static mlir::FailureOr<ArgumentBlock> create(tile::KernelOp kernel);

  /// The field's address. `field.buffer` is taken from `buffer`, if that is given.
  mlir::Value addressOf(tile::Emitter &e, ArgumentPlan field, mlir::Value buffer = {});
  mlir::Value read(tile::Emitter &e, mlir::Type type, ArgumentPlan::Kind kind,
                   mlir::Value buffer = {}, int dim = 0);

  BufferPlan &planOf(mlir::Value buffer) { return plan.buffers[positions.at(buffer)]; }

  LaunchPlan plan;
  /// The kernel's pointer to the block.
  mlir::Value pointer;

private:
  /// Which of the plan's buffers each of the kernel's is.
  llvm::DenseMap<mlir::Value, int> positions;
};

} // namespace gg

#endif // GG_LIB_CONVERSION_TILETOLLVM_ARGUMENTBLOCK_H
