//===- Access.h - A thread's accesses to global memory ----------*- C++ -*-===//
//
// `--gg-distribute` and `--gg-vectorize` both cut tiles into pieces, and share what follows.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_DIALECT_TILE_LANES_ACCESS_H
#define GG_LIB_DIALECT_TILE_LANES_ACCESS_H

#include "gg/Dialect/Tile/Emitter.h"

#include <map>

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
};

/// Whether an element lies within the limit along `dim`, or within both limits.
Bool isInside(Emitter &e, const Window &window, Point origin, Offset offset, int dim);
Bool isInside(Emitter &e, const Window &window, Point origin, Offset offset);

/// One access takes at most `longest` elements. Elements past a limit read as zero.
mlir::Value loadPiece(Emitter &e, const Window &window, const Piece &piece, int longest);
void storePiece(Emitter &e, const Window &window, const Piece &piece, int longest,
                mlir::Value value);

/// Computes pieces of a stored tile on demand, so that only the sums ever exist as a whole.
class Epilogue {
public:
  /// `readSums` gives the current piece of a tile that the K loop made.
  mlir::Value evaluate(Emitter &e, mlir::Value tile, const Piece &piece,
                       llvm::function_ref<mlir::Value(mlir::Value)> readSums);

private:
  mlir::Value spread(Emitter &e, SpreadOp op, const Piece &piece);

  /// Pieces of one origin share these loads.
  std::map<std::pair<mlir::Operation *, int>, mlir::Value> spreadValues;
};

/// Warp `warp` of `warps` takes every n-th row.
void lowerFill(FillOp op, mlir::Value warp, mlir::Value warps, int lanes);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_ACCESS_H
