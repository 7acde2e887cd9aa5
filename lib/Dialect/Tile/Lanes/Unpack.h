//===- Unpack.h - Packed weights as a warp group's A ------------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_UNPACK_H
#define GG_LIB_DIALECT_TILE_LANES_UNPACK_H

#include "Layouts.h"

#include <map>

namespace gg::tile {

/// Makes the fragments of instructions from the packed rows in a slot.
class Unpacker {
public:
  Unpacker(Emitter &e, SharedDotOp op);

  /// Of each of two stored rows: the lane's four FP8 codes, or the FP4 codes of its quad.
  struct Packed {
    std::array<mlir::Value, 2> words;
    int row = 0, k = 0;
  };

  /// Of the instructions at `row`, for `depth` k from `first` on.
  llvm::SmallVector<Packed> load(int row, int first, int depth);
  Values unpack(llvm::ArrayRef<Packed> parts);

private:
  /// An element of a vector; null if there are no scales.
  using Scale = std::pair<mlir::Value, int>;

  /// From `own` to what a lane loads of the first or the second of its stored rows.
  Offset placeOf(const Packed &part, int half) const;
  Scale readScale(Offset at);
  mlir::Value turn(mlir::Value fragment);
  mlir::Value pickCodes(mlir::Value words, int step);
  mlir::Value widen(mlir::Value codes, Scale scale);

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
  Values tables;
  std::map<std::pair<int, int>, mlir::Value> scales;
};

/// A view's narrow scales, as an `Unpacker` reads them: in its type, and halved for FP4 in bf16.
mlir::Value prepareScales(Emitter &e, mlir::Value bytes, ScaledOp view);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_UNPACK_H
