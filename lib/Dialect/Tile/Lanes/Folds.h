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

/// The scales of one row in one K step: as they are stored, and which of them matter.
struct RowScales {
  mlir::Value stored, inside;
};
/// Each scale over its unit, in f32, and the row's entries of the plane of passes.
struct FoldedRow {
  mlir::Value scales, passes;
};
/// A whole warp calls it. `unit` may be null.
llvm::SmallVector<FoldedRow> foldScales(Emitter &e, llvm::ArrayRef<RowScales> rows,
                                        mlir::Type stored, mlir::Value unit);

/// A unit that leaves room on both sides of this scale.
mlir::Value chooseUnit(Emitter &e, mlir::Value scale);

/// The passes of a dot's slot; 0 for a single one that masks nothing, in the shared unit if there
/// is one. The whole block agrees on it.
Int countPasses(Emitter &e, SharedDotOp op);

/// One of them, for one row of instructions.
class FoldedPass {
public:
  FoldedPass(Emitter &e, SharedDotOp op, int row, Int number);

  /// Of the lane's two rows.
  std::array<mlir::Value, 2> readUnits() const;
  /// A fragment that starts at `k`, without the blocks of other passes.
  mlir::Value mask(mlir::Value fragment, int k) const;

private:
  Int read(int half, Term block) const;

  Emitter &e;
  const SumsLayout sums;
  const ScaleLayout layout;
  const int blockDepth;
  const Int number, start;
};

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_FOLDS_H
