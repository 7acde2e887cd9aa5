//===- Access.cpp - A thread's accesses to global memory ------------------===//

#include "Access.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg::tile;

Piece Piece::run(Point origin, Offset first, int dim, int length) {
  Piece piece{origin, {}};
  for (int index = 0; index < length; ++index)
    piece.elements.push_back(first + along(dim, index, 0));
  return piece;
}

Bool gg::tile::isInside(Emitter &e, const Window &window, Point origin, Offset offset, int dim) {
  if (window.mask[dim] == Mask::None)
    return e.truth(true);
  // All of a lane's accesses compare a constant with this one value.
  const Int room = e(window.limit[dim]) - window.start(dim) - origin[dim];
  return room > offset[dim];
}

Bool gg::tile::isInside(Emitter &e, const Window &window, Point origin, Offset offset) {
  const Bool row = isInside(e, window, origin, offset, 0);
  return row & isInside(e, window, origin, offset, 1);
}

/// Calls `access` for each run of neighbours in memory, with its first element, length and place.
static void forEachRun(Emitter &e, const Window &window, const Piece &piece, int longest,
                       function_ref<void(int, int, Value, Value, Value)> access) {
  int length = 1;
  while (2 * length <= std::min(longest, piece.size()) &&
         piece.elements[length] == piece.elements[0] + along(window.contiguous(), length, 0))
    length *= 2;
  for (int first = 0; first < piece.size(); first += length) {
    const Offset offset = piece.elements[first];
    const Value row = e(piece.origin[0]) + offset[0], column = e(piece.origin[1]) + offset[1];
    access(first, length, row, column, isInside(e, window, piece.origin, offset));
  }
}

Value gg::tile::loadPiece(Emitter &e, const Window &window, const Piece &piece, int longest) {
  Values runs;
  forEachRun(e, window, piece, longest,
             [&](int, int length, Value row, Value column, Value inside) {
               const auto type = VectorType::get(length, window.buffer.getType().getElementType());
               runs.push_back(
                   e.make<GlobalLoadOp>(type, window.buffer, window.indices, row, column, inside));
             });
  return e.join(runs);
}

void gg::tile::storePiece(Emitter &e, const Window &window, const Piece &piece, int longest,
                          Value value) {
  forEachRun(e, window, piece, longest,
             [&](int first, int length, Value row, Value column, Value inside) {
               e.make<GlobalStoreOp>(window.buffer, window.indices, row, column, inside,
                                     e.slice(value, first, length));
             });
}

Value Epilogue::spread(Emitter &e, SpreadOp op, const Piece &piece) {
  const int axis = int(op.getAxis());
  const Window row = {
      op.getBuffer(), op.getIndices(), {Value(), op.getLimit()}, {Mask::None, Mask::Any}, 1};
  Values elements;
  for (const Offset offset : piece.elements) {
    Value &value = spreadValues[{op, offset[axis]}];
    if (!value)
      value = loadPiece(e, row, {{e(0), piece.origin[axis]}, {{0, offset[axis]}}}, 1);
    elements.push_back(value);
  }
  return e.round(e.join(elements), e.getF32Type());
}

Value Epilogue::evaluate(Emitter &e, Value tile, const Piece &piece,
                         function_ref<Value(Value)> readSums) {
  if (!isa<RankedTensorType>(tile.getType()))
    return tile;
  const auto type = VectorType::get(piece.size(), getElementTypeOrSelf(tile));
  if (auto splat = tile.getDefiningOp<SplatOp>())
    return e.createOrFold<vector::BroadcastOp>(type, splat.getValue());
  if (auto row = tile.getDefiningOp<SpreadOp>())
    return spread(e, row, piece);
  if (auto load = tile.getDefiningOp<LoadOp>())
    return loadPiece(e, load.getWindow(), piece, load.getWindow().vectorLength());
  Operation *op = tile.getDefiningOp();
  if (!op || !op->hasTrait<OpTrait::Elementwise>())
    return readSums(tile);

  const Values operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return evaluate(e, operand, piece, readSums); });
  Operation *copy = e.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  return copy->getResult(0);
}

void gg::tile::lowerFill(FillOp op, Value warp, Value warps, int lanes) {
  Emitter e(op);
  Window window = op.getWindow();
  const int inner = window.contiguous(), outer = 1 - inner, length = window.vectorLength();
  const Value value =
      e.make<vector::BroadcastOp>(VectorType::get(length, op.getValue().getType()), op.getValue());
  const Value zero = e(0), lane = e.id(IdKind::Lane) * length;
  const Piece piece = Piece::run(along(inner, lane, zero), {0, 0}, inner, length);
  window.mask[outer] = Mask::None;
  e.loop(e(window.start(outer)) + warp, window.limit[outer], warps, [&](Int row) {
    e.loop(window.start(inner), window.limit[inner], lanes * length, [&](Int column) {
      window.start(outer) = row;
      window.start(inner) = column;
      storePiece(e, window, piece, length, value);
    });
  });
  op.erase();
}
