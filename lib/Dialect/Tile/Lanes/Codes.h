//===- Codes.h - From packed codes to the values of an instruction --*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_CODES_H
#define GG_LIB_DIALECT_TILE_LANES_CODES_H

#include "Layouts.h"

namespace gg::tile {

/// An element of a vector; null if there is none.
using Entry = std::pair<mlir::Value, int>;
/// What a block's codes need, as `prepareScales` and `prepareZeros` stage it.
struct BlockScale {
  Entry scale, zero, rest;
};

/// Each method gives a lane's values for one stored row and one instruction.
class Widener {
public:
  /// It emits what stays the same before the K loop.
  Widener(Emitter &e, SharedDotOp op, mlir::Type stored, mlir::Type element, Int quad);

  mlir::Value ofFp8(mlir::Value bytes, const BlockScale &block);
  /// These two take the two words of the lane's quad.
  mlir::Value ofFp4(mlir::Value low, mlir::Value high, const BlockScale &block);
  mlir::Value ofInt4(mlir::Value low, mlir::Value high, const BlockScale &block);
  /// As e4m3, from two halves of words with four codes each. The scale is folded. It is
  /// the block's, or with `next` 1 the other one of its pair.
  mlir::Value bytesOfFp4(mlir::Value low, mlir::Value high, const BlockScale &block, Term next);

private:
  mlir::Value repeat(Entry entry);
  mlir::Value scaleValues(mlir::Value values, const BlockScale &block);
  mlir::Value scaleInF32(mlir::Value bytes, Entry scale);

  Emitter &e;
  const mlir::Type stored, element;
  const Int quad;
  Values tables;
  mlir::Value minusOne, nibbleFactors;
};

/// Four f16 values, from their upper bytes in a word.
mlir::Value spreadToHalves(Emitter &e, mlir::Value upper);

/// A view's narrow scales in its own type, halved for FP4 in bf16.
mlir::Value prepareScales(Emitter &e, mlir::Value bytes, ScaledOp view);
mlir::Value prepareZeros(Emitter &e, mlir::Value bytes, mlir::Type element);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_CODES_H
