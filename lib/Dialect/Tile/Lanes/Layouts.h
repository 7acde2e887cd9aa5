//===- Layouts.h - Where a tile's elements lie on a GPU ---------*- C++ -*-===//
//
// Every layout is linear in the bits of its index. So an address is one value for each lane,
// computed once, and one constant for each access.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_DIALECT_TILE_LANES_LAYOUTS_H
#define GG_LIB_DIALECT_TILE_LANES_LAYOUTS_H

#include "gg/Dialect/Tile/Access.h"

namespace gg::tile {

using Steps = llvm::SmallVector<Offset>;

/// The sum of the steps whose bits are set in `index`.
Point placeOf(Emitter &e, Int index, llvm::ArrayRef<Offset> steps);
Offset placeOf(int index, llvm::ArrayRef<Offset> steps);

/// A lane map's steps, for a matrix whose rows lie along the tile's dimension `rowDim`.
Steps orient(llvm::ArrayRef<Place> steps, int rowDim);

/// Steps of `first`, `2 * first`, ... below `end`, along `dim`.
Steps doubling(int dim, int first, int end);

/// Of a value of a `!tile.shared` type, in bytes from the start of shared memory.
int getAddress(mlir::Value shared);

/// A tile in a slot whose layout is swizzled, spread or skewed.
struct SharedLayout {
  int address = 0;
  Offset shape = {};
  int contiguous = 0;
  int bits = 0;
  SharedBuffer::Layout kind = SharedBuffer::Layout::Swizzled;

  static SharedLayout of(mlir::Value stages);

  int bytes() const { return shape[0] * shape[1] * bits / 8; }
  int rowBytes() const { return std::min(kSwizzleBytes, shape[contiguous] * bits / 8); }
  int panelColumns() const { return rowBytes() * 8 / bits; }

  Int slotAddress(Emitter &e, Term slot) const { return e(slot) * bytes() + address; }
  int offsetOf(Offset offset) const;
  Int offsetOf(Emitter &e, Point point) const;
  /// Where an asynchronous instruction's operand starts in a slot: its rows lie along `axis`, and
  /// `row` starts a panel if they are contiguous. Within a panel its descriptor steps along k.
  Int operandAddress(Emitter &e, Term slot, int axis, Term row, int k) const;
  /// The address of `offset` from a lane's point, which has no bit in common with it.
  Int addressOf(Int slotAddress, Int laneOffset, Offset offset) const;
};

/// A tile's scales in shared memory: `count` for each `alike` rows, with no gaps.
struct ScaleLayout {
  explicit ScaleLayout(mlir::Value stages);

  /// Of the first scale of a tile's row.
  Int addressOf(Emitter &e, Term slot, Term row) const;
  /// From there. This row has no bit in common with that one.
  int offsetOf(int row, int block) const;
  bool has(SharedBuffer::Plane plane) const { return planes >> int(plane) & 1; }
  /// From a scale to its entry in a plane.
  int offsetOf(SharedBuffer::Plane plane) const {
    return planeBytes * (1 + llvm::popcount(planes % (1U << int(plane))));
  }

  mlir::Type element;
  int address, slotBytes, planeBytes, rows, count, alike, parts;
  unsigned planes;
  bool forColumns, tiled;
};

/// The sums of a tile, as one piece for each matrix instruction. Teams take turns along the width,
/// so a narrow tile is the leading part of a wide one and keeps every team busy.
class SumsLayout {
public:
  explicit SumsLayout(mlir::Type tile);

  /// Pieces along an axis, and in all.
  int count(int axis) const { return counts[axis]; }
  int size() const { return counts[0] * counts[1]; }
  /// Those of one instruction row are neighbours.
  int indexOf(Offset position) const;
  llvm::SmallVector<Offset> positions() const;

  llvm::SmallVector<mlir::Type> types() const;
  Values unwrap(Emitter &e, mlir::Value tile) const;
  /// The thread's first element, and the piece at a position from there.
  Point origin(Emitter &e) const;
  Piece piece(Point origin, Offset position) const;

  const TeamLayout &teams;

private:
  mlir::ShapedType tile;
  Offset counts;
};

/// The thread's team; its number in that team; and where the team's first instruction starts.
Int teamOf(Emitter &e, const TeamLayout &teams);
Int laneInTeam(Emitter &e, const TeamLayout &teams);
Int teamStart(Emitter &e, const TeamLayout &teams, int axis);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_LAYOUTS_H
