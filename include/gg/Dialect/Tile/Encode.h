//===- Encode.h - Rounding blocks to FP8 and FP4 ----------------*- C++ -*-===//

#ifndef GG_DIALECT_TILE_ENCODE_H
#define GG_DIALECT_TILE_ENCODE_H

#include "gg/Dialect/Tile/Emitter.h"

#include <limits>

namespace gg::tile {

constexpr float kLeastScale = std::numeric_limits<float>::min();

/// Rounds vectors of f32 to a narrow type, to the nearest and ties to even, in plain arithmetic.
class Encoder {
public:
  Encoder(Emitter &e, mlir::Type type);

  float largest() const;
  float smallest() const { return llvm::APFloat::getSmallest(*semantics).convertToFloat(); }

  /// For magnitudes that round to `largest()` at most: the rounded values, and i32 whose low bytes
  /// are their codes.
  std::pair<mlir::Value, mlir::Value> round(mlir::Value magnitudes);
  /// The codes of a multiple of eight magnitudes, packed in i32. Each takes the top bit of one of
  /// the integers `signs`.
  mlir::Value encode(mlir::Value magnitudes, mlir::Value signs, bool saturate);

private:
  mlir::Value encodeIntegers(mlir::Value magnitudes, mlir::Value signs);

  Emitter &e;
  /// Null for i4.
  const llvm::fltSemantics *semantics;
};

/// The f32 bits of the largest magnitude in some runs, which hold the bits of `element` as
/// integers. Magnitudes are compared as integers, so that NaN and infinity come out on top.
Int largestOf(Emitter &e, mlir::Type element, llvm::ArrayRef<mlir::Value> runs,
              bool finiteOnly = false);

/// `largest / divisor`, but no less than `least`.
mlir::Value quotient(Emitter &e, mlir::Value largest, float divisor, float least);
mlir::Value reciprocal(Emitter &e, mlir::Value value);

/// The bits of the scale of a block of zeros, and of one that holds NaN or infinity.
int64_t getLeastScaleBits(mlir::Type scale);
int64_t getNaNScaleBits(mlir::Type scale);

/// The arithmetic of `grouped_mm.quantize`, for a kernel of its own and for an epilogue.
class BlockEncoder {
public:
  /// The element types of the values, their codes and the scales.
  BlockEncoder(Emitter &e, mlir::Type value, mlir::Type code, mlir::Type scale)
      : e(e), encoder(e, code), valueType(value), scaleType(scale) {}

  /// A scale's bits, what its block's elements are multiplied by, and whether they are all finite.
  struct Scale {
    Int bits;
    mlir::Value inverse, finite;
  };

  /// For a block's `largestOf`. Unless `sound` holds, it is NaN.
  Scale chooseScale(Int largest, mlir::Value sound);
  /// The bytes of a run of that block.
  mlir::Value encode(mlir::Value run, const Scale &scale);

  /// What all values are multiplied by first; it may be null.
  mlir::Value inverseFactor;

private:
  // Each of these gives a scale's bits and its reciprocal.
  std::pair<Int, mlir::Value> exactly(mlir::Value largest);
  std::pair<Int, mlir::Value> powerOfTwo(mlir::Value largest);
  std::pair<Int, mlir::Value> upperHalf(mlir::Value largest);
  std::pair<Int, mlir::Value> nearest(mlir::Value largest);

  Emitter &e;
  Encoder encoder;
  const mlir::Type valueType, scaleType;
};

} // namespace gg::tile

#endif // GG_DIALECT_TILE_ENCODE_H
