//===- Fragments.h - An instruction's operands, from shared memory -*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_FRAGMENTS_H
#define GG_LIB_DIALECT_TILE_LANES_FRAGMENTS_H

#include "Layouts.h"

namespace gg::tile {

/// Reads the fragments of the operand that lies along one axis of the result.
class FragmentReader {
public:
  FragmentReader(Emitter &e, SharedDotOp op, int axis, int count);

  /// For each instruction along the axis, all that a lane holds of `teams.depth()` k from `k` on.
  Values read(int k);
  /// Likewise the scales, which are null unless the instruction takes them.
  Values readScales(int k);
  /// What one of the instructions that share a fragment takes of it.
  mlir::Value part(mlir::Value fragment, int issue);

private:
  Point lanePlace(llvm::ArrayRef<Offset> steps);
  Offset startOf(int fragment, int k) const { return along(axis, fragment * teams.span(axis), k); }
  bool dropsSigns() const { return !teams.instruction->powerOfTwoScales; }
  mlir::Value takeSigns(mlir::Value fragment, Offset start);
  Values readMatrices(int k);
  std::pair<Steps, Steps> regroupDepth() const;
  Values readVectors(int k);
  Values readColumns(int k);

  Emitter &e;
  SharedDotOp op;
  const TeamLayout &teams;
  const int axis, count;
  const LaneMap &map;
  const SharedLayout layout;
  const mlir::Type element;
  const Int slot;
  const Steps lanes, registers;
};

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_FRAGMENTS_H
