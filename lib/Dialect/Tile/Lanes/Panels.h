//===- Panels.h - Matrices in a CPU worker's scratch memory -----*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_PANELS_H
#define GG_LIB_DIALECT_TILE_LANES_PANELS_H

#include "gg/Dialect/Tile/Access.h"

namespace gg::tile {

/// What a tile holds where it may hold anything, so that tests notice if that reaches a result.
constexpr double kAnything = std::numeric_limits<double>::quiet_NaN();

/// Its columns are contiguous. With a `strip`, all rows of so many columns precede the next ones.
struct Panel {
  Int addressOf(Emitter &e, Term row, Term column) const;
  mlir::Value read(Emitter &e, Term row, Term column, int length) const;
  void write(Emitter &e, Term row, Term column, mlir::Value vector) const;
  /// The same memory, as elements of another type.
  Panel as(mlir::Type other) const;

  mlir::Type element;
  /// In bytes.
  int address = 0, pitch = 0;
  int strip = 0, stripBytes = 0;
};

/// Hands out scratch memory.
struct Scratch {
  /// Rows and columns are padded, so that a block may start at any of them.
  Panel allocate(mlir::Type element, int rows, int columns, int strip = 0);

  int bytes = 0;
};

/// The sums of a tile.
struct Sums {
  Panel panel;
  /// The tile's dimension that runs along the panel's columns.
  int contiguous = 1;
};

inline Int roundUp(Int value, int step) { return value.ceilDiv(step) * step; }

/// Within each four elements, the first or the `second` halves of two vectors, `unit` at a time.
mlir::Value zip(Emitter &e, mlir::Value one, mlir::Value other, int unit, bool second);

/// Transposes at least so many rows and columns of 32 bits.
void turn(Emitter &e, const Panel &from, const Panel &to, Term rows, Term columns);

/// How much of a tile that is `size` long along `dim` lies within its window's limit.
Int countInside(Emitter &e, const Window &window, int dim, int size);

/// The same window, for a piece that is known to lie within it.
Window unbounded(Window window);

/// One K step of an operand. A line is a row of lhs or a column of rhs. Rows and columns are as in
/// memory: the columns are contiguous.
struct Operand {
  /// `axis` is that of the lines, in the operand's tile as in the result.
  Operand(LoadOp load, int axis);

  /// Its next `length` k from `k` on, which must be a multiple of 32.
  Operand from(Emitter &e, Int k, int length) const;

  bool alongK() const { return window.contiguous() != axis; }
  /// The lines whose products matter.
  Int countLines(Emitter &e) const;
  Int linesInside(Emitter &e) const { return countInside(e, window, axis, lines); }
  Int depthInside(Emitter &e) const { return countInside(e, window, 1 - axis, depth); }
  /// How many elements to read at a time for vectors of `lanes`: 16 bytes, if they are packed.
  int chooseRun(int lanes) const;
  /// Values that lie within the limits, unpacked and scaled.
  mlir::Value read(Emitter &e, Term row, Term column, int length, mlir::Type element) const;
  /// Asks the cache for an element, unless a list tells where its row is.
  void touch(Emitter &e, Term row, Term column) const;

  Window window;
  int axis, lines, depth;
  /// What a run's first element is a multiple of, where it shares bytes or scales with others.
  int aligned;
  /// Without it, `read` leaves out the scales.
  bool scaled = true;
};

/// A copy of an operand's rows from `first` on to the start of a panel.
struct Packing {
  Term first, rows, columns;
  /// The columns of one store, which divide `columns`.
  int lanes;
  /// The cache is asked for the row that lies this much further on, unless it is 0.
  int ahead = 0;
  /// The type in which values are read, and what makes the panel's elements of them. By default
  /// they are read as those.
  mlir::Type element = {};
  std::function<mlir::Value(mlir::Value)> encode = {};
};

/// Past a limit the panel gets what the window's mask says.
void pack(Emitter &e, const Operand &operand, const Panel &panel, const Packing &packing);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_PANELS_H
