//===- BulkCopies.cpp - Bulk copies, and what they cannot do -------------===//

#include "Distribute.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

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
  if (window.buffer != window.stored() || layout.kind != SharedBuffer::Layout::Swizzled ||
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
    const Int address = slot + layout.offsetOf(e, at);
    auto load = [&](Value buffer, const Values &from) {
      e.make<BulkLoadOp>(buffer, from, end, address, share[1 - inner], columns, op.getRing(),
                         op.getMulticast(), op.getEvictFirst());
    };
    auto view = window.buffer.getDefiningOp<AbuttedOp>();
    if (!view) {
      load(window.buffer, indices);
      continue;
    }
    Values past = indices;
    Value &index = past[view.getDim()];
    index = e(index) - view.getFirst().getType().getDimSize(view.getDim());
    e.when(
        e(index) < 0, [&] { load(view.getFirst(), indices); },
        [&] { load(view.getSecond(), past); });
  }
  return success();
}

static bool isOneWarp(Operation *op) {
  auto role = op->getParentOfType<RoleOp>();
  return role && role.countWarps() == 1;
}

static Int idInRole(Emitter &e, Operation *op) {
  return e.id(isOneWarp(op) ? IdKind::Lane : IdKind::Thread);
}

void gg::tile::publishInRole(Emitter &e, Operation *op) {
  // After those of the one team and of the producer's warps.
  constexpr int kIssuersBarrier = 2;
  e.make<PublishOp>();
  e.make<BarrierOp>(isOneWarp(op) ? Value(e(kIssuersBarrier)) : Value(), countThreads(op));
}

/// Zeroes the elements of one operand's slot whose k lies outside the op's range.
static void clearSlot(Emitter &e, ClearOp op, int axis) {
  const SharedLayout layout = SharedLayout::of(op->getOperand(axis));
  const int inner = layout.contiguous, length = kVectorBytes * 8 / layout.bits;
  const int across = layout.shape[inner] / length, alongK = inner == axis ? 1 : length;
  // FP4 ends on whole bytes.
  const int bits = std::max(8, layout.bits), count = kVectorBytes * 8 / bits;
  const auto type = VectorType::get(count, e.getIntegerType(bits));
  const Int first = e(op.getFirst()), end = e(op.getEnd());
  e.loop(idInRole(e, op), layout.bytes() / kVectorBytes, countThreads(op), [&](Int unit) {
    const Point at = along<Value>(inner, unit % across * length, unit / across);
    const Int k = e(at[1 - axis]);
    e.when((k < first) | (k + alongK > end), [&] {
      const Int address = layout.slotAddress(e, op.getSlot()) + layout.offsetOf(e, at);
      Value kept = e.number(type, 0);
      if (alongK > 1) {
        const auto inside = llvm::map_to_vector(llvm::seq(count), [&](int index) -> Value {
          const int step = index * length / count;
          return (first - k <= step) & (end - k > step);
        });
        kept = e.make<arith::SelectOp>(
            e.make<vector::FromElementsOp>(VectorType::get(count, e.getI1Type()), inside),
            e.make<SharedLoadOp>(type, address), kept);
      }
      e.make<SharedStoreOp>(kept, address);
    });
  });
}

static void clearScales(Emitter &e, ClearOp op, Value stages) {
  const ScaleLayout scales(stages);
  const int depth = getSharedBuffer(op.getLhs()).shape[1] / scales.count;
  e.loop(idInRole(e, op), scales.rows, countThreads(op), [&](Int row) {
    for (int block = 0; block < scales.count; ++block)
      e.when((e(op.getFirst()) > block * depth) | (e(op.getEnd()) <= block * depth), [&] {
        e.make<SharedStoreOp>(e.number(VectorType::get(1, e.getI8Type()), 0),
                              scales.addressOf(e, op.getSlot(), row) + scales.offsetOf(0, block));
      });
  });
}

/// Only a group's first and last steps have anything to clear.
void gg::tile::distributeClear(ClearOp op) {
  Emitter e(op);
  e.when((e(op.getFirst()) > 0) | (e(op.getEnd()) < getSharedBuffer(op.getLhs()).shape[1]), [&] {
    for (const int axis : {0, 1})
      clearSlot(e, op, axis);
    for (const Value scales : op.getScales())
      clearScales(e, op, scales);
    publishInRole(e, op);
  });
  op.erase();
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
