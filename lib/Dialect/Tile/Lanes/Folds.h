//===- Folds.h - Scales that an instruction's type has no range for --*- C++ -*-===//
//
// Twelve binades of scales fit beside the values, in e4m3 for FP4 and in f16 for any codes. So the
// values are multiplied by their scale over a power of two, the unit, and a K step's products by
// that unit. Where a row's scales lie further apart the step takes several passes, each with some
// of the blocks and a unit of its own. Nothing is rounded that would not be otherwise.
//
// A row's passes follow from its own scales, and a pass without a block of it adds zero. So its
// bits depend on no other row.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_DIALECT_TILE_LANES_FOLDS_H
#define GG_LIB_DIALECT_TILE_LANES_FOLDS_H

#include "Layouts.h"

namespace gg::tile {

/// The scales of one row that are promoted as one: as they are stored, and a byte for each that is
/// all ones if it matters.
struct ScaleRun {
  mlir::Value stored, inside;
};
/// Takes a run's number, each of its scales over its unit, and its entries of the plane of passes.
using FoldWriter = llvm::function_ref<void(size_t, mlir::Value scales, mlir::Value passes)>;
/// A whole warp calls it. Its first run must be that of the copy's first row. `unit` may be null.
void foldScales(Emitter &e, llvm::ArrayRef<ScaleRun> runs, mlir::Type stored, mlir::Value unit,
                FoldWriter write);

/// A unit that leaves room on both sides of this scale.
mlir::Value chooseUnit(Emitter &e, mlir::Value scale);

/// The passes of a dot's slot; 0 for a single one that masks nothing, in the shared unit if there
/// is one. The whole block agrees on it.
Int countPasses(Emitter &e, SharedDotOp op);

/// One of them, for one row of instructions.
class FoldedPass {
public:
  FoldedPass(Emitter &e, SharedDotOp op, int row, Int number);

  /// Of the lane's two rows, in the promotion that starts at `k`.
  std::array<mlir::Value, 2> readUnits(int k) const;
  /// A fragment that starts at `k`, without the blocks of other passes.
  mlir::Value mask(mlir::Value fragment, int k) const;

private:
  Int read(int half, Term block) const;

  Emitter &e;
  const SumsLayout sums;
  const ScaleLayout layout;
  const int blockDepth;
  const bool dealt;
  const Int number, start;
};

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_FOLDS_H
