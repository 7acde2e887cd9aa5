//===- Encode.h - Rounding f32 to FP8 and FP4 -------------------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_ROWS_ENCODE_H
#define GG_LIB_DIALECT_GROUPEDMM_ROWS_ENCODE_H

#include "RowKernel.h"

namespace gg::grouped_mm {

constexpr int kF32MantissaBits = 23, kF32Bias = 127;

/// Rounds vectors of f32 to a narrow type, to the nearest and ties to even, in plain arithmetic.
class Encoder {
public:
  Encoder(RowKernel &e, mlir::Type type);

  float largest() const { return llvm::APFloat::getLargest(semantics).convertToFloat(); }
  float smallest() const { return llvm::APFloat::getSmallest(semantics).convertToFloat(); }

  /// For magnitudes that round to `largest()` at most: the rounded values, and i32 whose low bytes
  /// are their codes.
  std::pair<mlir::Value, mlir::Value> round(mlir::Value magnitudes);
  /// The codes of a multiple of eight magnitudes, packed in i32. Each takes the top bit of one of
  /// the integers `signs`.
  mlir::Value encode(mlir::Value magnitudes, mlir::Value signs, bool saturate);

private:
  RowKernel &e;
  const llvm::fltSemantics &semantics;
};

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_ROWS_ENCODE_H
