//===- Epilogue.h - What lies between the sums and the stores ---*- C++ -*-===//
//
// Stored tiles are computed piece by piece, so that only the sums ever exist as a whole.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_DIALECT_TILE_LANES_EPILOGUE_H
#define GG_LIB_DIALECT_TILE_LANES_EPILOGUE_H

#include "gg/Dialect/Tile/Access.h"

#include <map>

namespace gg::tile {

/// The stores of one tile of the result, and the tiles that they are computed from.
struct Outputs {
  explicit Outputs(llvm::ArrayRef<StoreOp> stores);
  /// Of a tile that is not stored yet.
  explicit Outputs(mlir::Value tile) { trace({tile}); }
  /// The stores of a kernel, block by block.
  static llvm::SmallVector<Outputs, 1> of(KernelOp kernel);

  /// Reports tiles that cannot be computed from the same elements, piece by piece.
  mlir::LogicalResult verify(mlir::Operation *user) const;

  /// The neighbouring elements that a thread takes at a time, where it can choose.
  static constexpr int kRun = 8;

  llvm::SmallVector<StoreOp> stores;
  /// Of the elements. A tile of pairs is twice as wide, and one of `tile.sum_runs` narrower.
  Offset shape;
  /// The dimension along which runs should lie.
  int runDim = 1;
  /// What the K loop made, if it is used.
  mlir::Value sums;
  /// The results of `tile.load` and `tile.spread`.
  Values inputs;
  /// All but the sums.
  Values tiles;
  /// Whether an element needs others of its row, which only runs bring together.
  bool mixesColumns = false;

private:
  void trace(const Values &results);

  bool severalSums = false;
};

inline int getBlockColumns(EncodeOp op) {
  return int(op.getValue().getType().getDimSize(1) / op.getScales().getType().getDimSize(1));
}

class Epilogue {
public:
  /// Gives a piece of the sums.
  using SumsReader = std::function<mlir::Value(const Piece &)>;

  Epilogue(Emitter &e, const Outputs &outputs) : e(e), outputs(outputs) {}

  /// Turns to other elements.
  void moveTo(const Piece &elements, SumsReader readSums);
  /// Drops the loads that pieces share.
  void forget() { lines.clear(); }
  /// The part of a tile that belongs to the current elements.
  Piece pieceOf(mlir::Value tile);
  /// Starts the loads of such a part of an input. Nothing waits for them until they are provided.
  Values fetch(mlir::Value input);
  void provide(mlir::Value input, mlir::ValueRange fetched);
  mlir::Value evaluate(mlir::Value tile);
  /// The `largestOf` the current elements that an op encodes.
  Int findOwnLargest(EncodeOp op);

  /// Gives that of their whole block.
  std::function<Int(EncodeOp, Int own)> findLargest;

private:
  mlir::Value compute(mlir::Value tile);
  mlir::Value computeElementwise(mlir::OpResult tile);
  mlir::Value sumRun(SumRunsOp op);
  mlir::Value readBits(EncodeOp op);
  void encode(EncodeOp op);
  Address locateInLine(SpreadOp op, Point origin, int offset);

  Emitter &e;
  const Outputs &outputs;
  Piece current;
  SumsReader readSums;
  llvm::DenseMap<mlir::Value, mlir::Value> known;
  /// Pieces of one origin share these loads.
  std::map<std::pair<mlir::Operation *, int>, mlir::Value> lines;
};

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_EPILOGUE_H
