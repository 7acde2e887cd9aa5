//===- Scales.h - Scales that are applied past the copy ---------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_SCALES_H
#define GG_LIB_DIALECT_TILE_LANES_SCALES_H

#include "Layouts.h"

#include <map>

namespace gg::tile {

/// Brings a tile's scales into shared memory. Each of `threads` takes rows of them, or the same
/// run of several rows.
class ScaleCopy {
public:
  template <typename Op>
  ScaleCopy(Emitter &e, Op op, Int thread, int threads)
      : e(e), window(op.getWindow()), axis(int(*op.getScales())), layout(op.getStages()),
        shift(int(op.getShift())) {
    dealRows(int(op.getShape()[axis]), thread, threads);
  }

  /// The loads of the thread's rows. Only `put` joins them, since that waits for them.
  Values fetch();
  void put(llvm::ArrayRef<mlir::Value> fetched, mlir::Value slot, mlir::ValueRange factors = {});

private:
  void dealRows(int count, Int thread, int threads);
  int vectorLength(mlir::Value grid) const;
  Offset placeOf(int first, int index) const;
  int blockDepth() const;
  void putScales(mlir::Value slot, size_t number, int offset, mlir::Value values);
  void putFolded(mlir::Value slot, llvm::ArrayRef<mlir::Value> stored, mlir::Value unit);
  void write(mlir::Value slot, size_t number, int offset, mlir::Value values);

  Emitter &e;
  const Window window;
  const int axis;
  const ScaleLayout layout;
  const int shift;
  /// The thread's blocks in each of its rows, and the first of them.
  int blocks = 0;
  mlir::Value firstBlock;
  llvm::SmallVector<std::pair<mlir::Value, int>> rows;
};

void distributeLoadScale(LoadScaleOp op);

/// Adds a K step's products to the sums, with the operands' scales.
class Promoter {
public:
  /// For the products of one of the slot's promotions.
  Promoter(Emitter &e, SharedDotOp op, const SumsLayout &layout, int number = 0);

  /// For the products of a pass: the units of the lane's two rows.
  void setUnits(std::array<mlir::Value, 2> given) { units = given; }
  bool hasUnits() const { return units[0] != nullptr; }
  /// Reads the scales of a piece now, if that has not been done.
  Values scalesOf(Offset position);
  mlir::Value add(Offset position, mlir::Value products, mlir::Value sums);

private:
  mlir::Value read(int axis, Offset element);

  Emitter &e;
  SharedDotOp op;
  const TeamLayout &teams;
  const SumsLayout &layout;
  const Point origin;
  const int number;
  std::array<mlir::Value, 2> units;
  /// By their axis, and their offset from the lane's first.
  std::map<std::pair<int, int>, mlir::Value> loaded;
  llvm::DenseMap<std::pair<mlir::Value, int>, mlir::Value> elements;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Value>, mlir::Value> products;
};

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_SCALES_H
