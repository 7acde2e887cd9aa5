//===- Steps.h - A K step on the CPU ----------------------------*- C++ -*-===//
//
// One operand is packed whole and held. The other, usually the weights, streams past it.
//
// The order of a sum follows from the vector unit, the types and the streamed operand's layout. It
// never follows from the rows, so a row has the same bits in any batch.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_DIALECT_TILE_LANES_STEPS_H
#define GG_LIB_DIALECT_TILE_LANES_STEPS_H

#include "Panels.h"

namespace gg::tile {

struct Step {
  /// Both operands must come from loads. It emits nothing.
  Step(DotOp op, const Config &config);

  /// The axis of the result that must be contiguous in the sums.
  int findSumsAxis() const;
  /// The k from which both operands are zero.
  Int countDepth(Emitter &e) const;
  /// Runs `body` on the streamed operand, or on each of its halves, with its first line in the
  /// sums.
  void forEachPart(Emitter &e, llvm::function_ref<void(const Operand &, Int)> body) const;

  const Config &config;
  /// Only an operand that streams may be two halves.
  llvm::SmallVector<Operand, 2> parts;
  Operand held;
  const Operand &streamed() const { return parts.front(); }
};

/// Whether the vector unit has block products, and they take the operands.
bool takesBlocks(const Step &step);

/// Each adds the step's products to the sums.
void multiplyInVectors(Emitter &e, const Step &step, const Panel &sums, Scratch &scratch);
void multiplyInBlocks(Emitter &e, const Step &step, const Panel &sums, Scratch &scratch);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_STEPS_H
