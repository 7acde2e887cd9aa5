//===- Unpack.h - Packed weights as a warp group's A ------------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_UNPACK_H
#define GG_LIB_DIALECT_TILE_LANES_UNPACK_H

#include "Codes.h"

#include <map>

namespace gg::tile {

/// Makes the fragments of instructions from the packed rows in a slot.
class Unpacker {
public:
  Unpacker(Emitter &e, SharedDotOp op);

  /// Of each of two stored rows: the lane's own four bytes, or for 16 bits from 4 those of its
  /// quad.
  struct Packed {
    std::array<mlir::Value, 2> words;
    int row = 0, k = 0;
  };

  /// Of the instructions at `row`, for `depth` k from `first` on.
  llvm::SmallVector<Packed> load(int row, int first, int depth);
  Values unpack(llvm::ArrayRef<Packed> parts);

private:
  /// From `own` to what a lane loads of the first or the second of its stored rows.
  Offset placeOf(const Packed &part, int half) const;
  llvm::SmallVector<Packed> loadDealt(int row, int first, int depth);
  BlockScale readScale(Offset at);
  mlir::Value turn(mlir::Value fragment);
  mlir::Value widen(mlir::Value words, int step, const BlockScale &block);

  Emitter &e;
  SharedDotOp op;
  const TeamLayout &teams;
  const int axis;
  const SharedLayout layout;
  const mlir::Type stored, element;
  /// Its stored rows run across K.
  const bool turned;
  /// The instructions that one `Packed` feeds.
  const int steps;
  /// Where the lane's first load starts, in the tile.
  const Point own;
  const Int quad;
  Widener widener;
  /// By their plane, row and first block.
  std::map<std::array<int, 3>, mlir::Value> scales;
};

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_UNPACK_H
