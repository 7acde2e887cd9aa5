//===- BulkCopies.cpp - From global to shared memory, box by box ----------===//

#include "Distribute.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

/// One box for each panel. The blocks of a cluster share out the panels if they can, else the rows.
LogicalResult gg::tile::copyInBulk(CopyOp op) {
  Emitter e(op);
  const Window window = op.getWindow();
  const SharedLayout layout = SharedLayout::of(op.getStages());
  const int inner = window.contiguous(), columns = layout.panelColumns();
  const int blocks = op.getRing().getType().getBlocks();
  if (window.buffer != window.stored() || layout.spreadsEights ||
      (window.mask[inner] == Mask::Zero && !window.endsAtEdge(inner)))
    return op.emitOpError(
        "cannot be a bulk copy, which takes whole rows of a buffer to a swizzled slot");

  const Value end = window.mask[1 - inner] == Mask::Zero ? getBulkEnd(window) : Value();

  Offset share = {int(op.getShape()[0]), int(op.getShape()[1])};
  Point own = {e(0), e(0)};
  if (op.getMulticast()) {
    const int dim = share[inner] % (columns * blocks) == 0 ? inner : 1 - inner;
    share[dim] /= blocks;
    own[dim] = e.id(IdKind::Block) % blocks * share[dim];
  }
  const Int slot = layout.slotAddress(e, op.getSlot());
  for (int column = 0; column < share[inner]; column += columns) {
    Point at = own;
    at[inner] = e(own[inner]) + column;
    const Values indices = getIndicesAt(e, window, at);
    at[1] = e(at[1]) + int(op.getShift());
    e.make<BulkLoadOp>(window.buffer, indices, end, slot + layout.offsetOf(e, at), share[1 - inner],
                       columns, op.getRing(), op.getMulticast(), op.getEvictFirst());
  }
  return success();
}

Value gg::tile::getBulkEnd(const Window &window) {
  const int rows = 1 - window.contiguous();
  return window.mask[rows] == Mask::None || window.endsAtEdge(rows) ? Value() : window.limit[rows];
}

Values gg::tile::getIndicesAt(Emitter &e, const Window &window, Point point) {
  Window moved = window;
  for (const int dim : {0, 1})
    moved.start(dim) = e(window.start(dim)) + point[dim];
  return Values(moved.indices.begin(), moved.indices.end());
}
