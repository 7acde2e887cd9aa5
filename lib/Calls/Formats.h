//===- Formats.h - What each quantized format stores ------------*- C++ -*-===//

#ifndef GG_LIB_CALLS_FORMATS_H
#define GG_LIB_CALLS_FORMATS_H

#include "Planner.h"

namespace gg::calls {

/// A format, and how its scales are arranged.
struct Format : GgFormatInfo {
  static Result<Format> find(const GgFormat &given);

  /// Whether the parts fit together. `factor` may be zero points. In a product of so many `groups`,
  /// more fit.
  Status check(const Tensor &data, const Tensor &scale, const Tensor &factor,
               std::optional<int64_t> groups = {}) const;

  /// Of a scale as callers hold it, for data of this shape in elements.
  Shape scaleShape(llvm::ArrayRef<int64_t> leading, int64_t rows, int64_t k) const;
  /// Such a scale as kernels take it: it ends in a matrix's grid of scales, or in its tiles.
  Tensor asArray(Tensor scale, llvm::ArrayRef<int64_t> leading, int64_t rows, int64_t k) const;
  /// The letters of that array's last dimensions, given those of the rows and of K.
  std::string scaleDims(char rows, char k) const;
  int64_t perByte() const { return holdsPairs(dataType) ? 2 : 1; }
  /// Those that its scales may have.
  llvm::SmallVector<GgType, 5> scaleTypes() const;
  /// With the block along K that these parts have.
  Format fittedTo(const Tensor &data, const Tensor &scale) const;

  bool swizzled;
};

/// Those that may stand for a format's type.
llvm::SmallVector<GgType, 2> typesFor(int32_t wanted);
/// `tensor` as the type `wanted`, if it is that or may stand for it; otherwise absent.
Tensor reinterpret(Tensor tensor, int32_t wanted);

} // namespace gg::calls

#endif // GG_LIB_CALLS_FORMATS_H
