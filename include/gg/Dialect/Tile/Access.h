//===- Access.h - A thread's accesses to global memory ----------*- C++ -*-===//
//
// `--gg-distribute` and `--gg-vectorize` both cut tiles into pieces, and share what follows with
// the kernels of the row ops.
//
//===----------------------------------------------------------------------===//

#ifndef GG_DIALECT_TILE_ACCESS_H
#define GG_DIALECT_TILE_ACCESS_H

#include "gg/Dialect/Tile/Emitter.h"

namespace gg::tile {

/// A place in a tile, by dimension: one that is known at run time, and a constant step from it.
using Point = std::array<mlir::Value, 2>;
using Offset = std::array<int, 2>;

inline Offset operator+(Offset a, Offset b) { return {a[0] + b[0], a[1] + b[1]}; }

/// `first` along dimension `dim`, and `second` along the other.
template <typename T>
std::array<T, 2> along(int dim, T first, T second) {
  return dim == 0 ? std::array{first, second} : std::array{second, first};
}

/// Elements of a tile that one thread holds in one vector.
struct Piece {
  Point origin;
  llvm::SmallVector<Offset> elements;

  /// `length` neighbours along `dim`.
  static Piece run(Point origin, Offset first, int dim, int length);
  int size() const { return int(elements.size()); }
  /// How many of them at a time, up to `longest`, are neighbours along `dim`.
  int runLength(int dim, int longest) const;
};

/// Whether an element lies past what is skipped and within the limit along `dim`, or within both
/// limits.
Bool isInside(Emitter &e, const Window &window, Point origin, Offset offset, int dim);
Bool isInside(Emitter &e, const Window &window, Point origin, Offset offset);

/// Whether the runs of `length` elements in a tile `size` long are aligned, and each lies wholly
/// on one side of the limit.
Bool hasWholeRuns(Emitter &e, const Window &window, int length, int size);

/// The vector in which `length` elements travel: FP8 and FP4 do so as bytes.
mlir::VectorType carrierOf(mlir::Type element, int length);
/// The values in such a vector, as f32.
mlir::Value decode(Emitter &e, mlir::Value vector, mlir::Type element);

/// The f32 values of a vector of integers that holds the bits of wide floats.
mlir::Value widenBits(Emitter &e, mlir::Value bits, mlir::Type element);

/// The operands of a lane's access to a kernel's buffer.
struct Address {
  mlir::Value buffer;
  Values indices;
  Point own;
  mlir::Value active;
  bool far = false;

  mlir::Value load(Emitter &e, int length) const;
  mlir::Value load(Emitter &e, mlir::VectorType type) const;
  void store(Emitter &e, mlir::Value vector) const;
  /// Moves it to `row` of the buffer's dimension `dim`. It stays active only if there is such a
  /// row.
  void redirect(Emitter &e, int dim, Int row);
};

/// Where the scale of a row and a block lies within its tile of swizzled scales.
Int locateInSwizzledTile(Int row, Int block);
/// The entry of a list of rows. One that is not `active` gives zero.
Int lookUpRow(Emitter &e, mlir::Value list, mlir::Value start, mlir::Value own, mlir::Value active);

/// Of an element of a window, through its view.
Address locate(Emitter &e, const Window &window, Point origin, Offset offset);
/// Of the scale of such an element. It is active if the element lies within the limits.
Address locateScale(Emitter &e, const Window &window, Point origin, Offset offset);

/// What the loads of a piece have brought. No arithmetic has waited for them yet.
struct Fetched {
  mlir::Value data;
  /// Each serves an equal share of the piece.
  Values scales;
  int size = 0;
  /// Likewise, if there are any.
  Values zeros = {};

  /// The piece's values as `element`, or its bytes if the window is on narrow data without a view.
  mlir::Value finish(Emitter &e, const Window &window, mlir::Type element) const;
};

/// One access takes at most `longest` elements. Elements past a limit read as zero, and so do all
/// unless `wanted` holds.
Fetched fetchPiece(Emitter &e, const Window &window, const Piece &piece, int longest,
                   mlir::Value wanted = {});
mlir::Value loadPiece(Emitter &e, const Window &window, const Piece &piece, int longest);
void storePiece(Emitter &e, const Window &window, const Piece &piece, int longest,
                mlir::Value value);

} // namespace gg::tile

#endif // GG_DIALECT_TILE_ACCESS_H
