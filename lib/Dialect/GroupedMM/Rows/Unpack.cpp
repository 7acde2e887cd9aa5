//===- Unpack.cpp - The values of codes and scales, in memory -------------===//

#include "RowKernel.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using namespace gg::tile;

/// A warp takes a patch, and each of its lanes a run of each row.
void grouped_mm::buildKernel(RowKernel &e, DequantizeOp op) {
  constexpr int kRun = 8, kRows = 8;
  const Value codes = e.bufferOf(op.getData()), result = e.bufferOf(op.getResult());
  const Value view = e.make<ScaledOp>(
      cast<MemRefType>(codes.getType()).clone(op.getType().getElementType()), codes,
      e.bufferOf(op.getScale()), Value(), op.getBlock(), op.getSwizzled(), 1, 0, false);
  const bool stacked = op.getType().getRank() == 3;
  const Int rows = e.size(op.getData(), -2), columns = e.size(op.getData(), -1);
  const int width = e.lanes * kRun;
  const Term extents[] = {stacked ? Term(e.size(op.getData(), 0)) : Term(1), rows.ceilDiv(kRows),
                          columns.ceilDiv(width)};
  e.share(extents, e.byWarps(), [&](ArrayRef<Int> at) {
    const Int top = at[1] * kRows, left = at[2] * width, own = e.lane() * kRun;
    Values indices(stacked, at[0]);
    indices.append({top, left});
    Window from = makeWindow(view, indices, {rows, columns}),
           to = makeWindow(result, indices, {rows, columns});
    auto unpack = [&](Int first, int count) {
      SmallVector<std::pair<Piece, Fetched>> pieces;
      for (int row = 0; row < count; ++row) {
        const Piece piece = Piece::run({first, own}, {row, 0}, 1, kRun);
        pieces.emplace_back(piece, fetchPiece(e, from, piece, from.vectorLength()));
      }
      for (const auto &[piece, fetched] : pieces)
        storePiece(e, to, piece, to.vectorLength(),
                   fetched.finish(e, from, op.getType().getElementType()));
    };
    const Bool whole = (top + kRows <= rows) & (left + own + kRun <= columns);
    e.when(~whole & (left + own < columns),
           [&] { e.loop(0, kRows, 1, [&](Int row) { unpack(row, 1); }); });
    // With no guard on any of them, all loads start before the first is waited for.
    from.mask = to.mask = {Mask::None, Mask::None};
    from.multiple = to.multiple = kRun;
    e.when(whole, [&] { unpack(e(0), kRows); });
  });
  e.finish(4, kRows);
}
