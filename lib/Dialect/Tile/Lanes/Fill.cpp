//===- Fill.cpp - Writing what no tile covers -----------------------------===//

#include "Fill.h"

#include "gg/Dialect/Tile/Access.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg::tile;

/// A warp's contiguous lines of a matrix: every `parts`-th, from line `part` on.
static void fillLines(Emitter &e, FillOp op, Window window, Int part, Int parts, int lanes) {
  const int inner = window.contiguous(), outer = 1 - inner, length = window.vectorLength();
  // Where warps have roles few of them fill, so each keeps several stores in flight. Elsewhere
  // their addresses would take registers from the tiles.
  const int stores = op->getParentOfType<RolesOp>() ? 8 : 1;
  const Value value = e.make<vector::BroadcastOp>(
      carrierOf(getElementTypeOrSelf(window.buffer), length), op.getValue());
  const Point origin = along<Value>(inner, e.id(IdKind::Lane) * length, e(0));
  window.mask[outer] = Mask::None;
  e.loop(part + window.start(outer), window.limit[outer], parts, [&](Int line) {
    e.loop(window.start(inner), window.limit[inner], stores * lanes * length, [&](Int column) {
      window.start(outer) = line;
      window.start(inner) = column;
      for (int index = 0; index < stores; ++index)
        storePiece(e, window,
                   Piece::run(origin, along(inner, index * lanes * length, 0), inner, length),
                   length, value);
    });
  });
}

/// Each warp takes a few parts of groups. To visit them all would take longer than a small product.
static void fillGroups(Emitter &e, FillOp op, Int worker, Int workers, int lanes) {
  constexpr int kPartsOfWorker = 4;
  Window window = op.getWindow();
  const Int first = e(window.indices[0]),
            groups = e(e.createOrFold<memref::DimOp>(window.buffer, 0)) - first;
  const Int parts = (workers * kPartsOfWorker / groups.max(1)).max(1);
  e.loop(worker, groups * parts, workers, [&](Int index) {
    window.indices[0] = first + index / parts;
    if (op.getCounts()) {
      window.start(0) = e.read(op.getCounts(), window.indices[0]) + window.start(0);
      if (window.contiguous() == 0)
        window.multiple = 1;
    }
    fillLines(e, op, window, index % parts, parts, lanes);
  });
}

void gg::tile::lowerFill(FillOp op, Term warp, int warps, int lanes) {
  Emitter e(op);
  const Int blocks = e.id(IdKind::Blocks), worker = e(warp) * blocks + e.id(IdKind::Block);
  if (op.getIndices().size() == 3)
    fillGroups(e, op, worker, blocks * warps, lanes);
  else
    fillLines(e, op, op.getWindow(), worker, blocks * warps, lanes);
  op.erase();
}
