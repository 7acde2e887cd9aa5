//===- Loaders.cpp - Copies that one warp makes for the warp groups -------===//
//
// Loaders take turns, so that the latency of one's loads lies under the steps of the others. Those
// loads start before the slot is free, where registers can hold them.
//
//===----------------------------------------------------------------------===//

#include "Distribute.h"
#include "Scales.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

int getWarpLanes(Operation *op) { return op->getParentOfType<KernelOp>().getTarget().warpLanes; }

/// Eight lanes take the 128 bytes of a panel's row, so the warp takes four rows at a time.
class WarpCopy {
public:
  WarpCopy(Emitter &e, CopyOp op)
      : e(e), op(op), window(op.getWindow()), layout(SharedLayout::of(op.getStages())),
        inner(window.contiguous()), outer(1 - inner), rows(int(op.getShape()[outer])),
        columns(int(op.getShape()[inner])), length(kVectorBytes * 8 / layout.bits),
        lanes(getWarpLanes(op)), lane(e.id(IdKind::Lane)),
        origin(along<Value>(inner, lane % kLanesInRow * length, lane / kLanesInRow)) {}

  /// Rows that are the same in every K step are looked up once, before the loop.
  void gather() {
    auto loop = op->getParentOfType<scf::ForOp>();
    const bool once = loop && loop.isDefinedOutsideOfLoop(window.start(outer));
    if (once)
      e.setInsertionPoint(loop);
    const Values checked = lookUpRows();
    // The sums of some kernels leave a loader no register for each of its rows.
    constexpr int kOtherRegisters = 32;
    auto role = op->getParentOfType<RoleOp>();
    const int count = rows * kLanesInRow / lanes;
    const bool held =
        !role || int(role.getRegisters().value_or(INT32_MAX)) >= count + kOtherRegisters;
    auto ask = [&](int row) -> Value {
      return e.shuffle(checked[row / lanes], e.id(IdKind::Lane) / kLanesInRow + row % lanes, false);
    };
    Values sources;
    for (int row = 0; held && row < rows; row += lanes / kLanesInRow)
      sources.push_back(ask(row));

    e.setInsertionPoint(op);
    const Int slot = layout.slotAddress(e, op.getSlot()) + shift(),
              own = layout.offsetOf(e, origin);
    Values indices(window.indices.begin(), window.indices.end());
    indices[outer] = e(0);
    for (int first = 0; first < rows; first += lanes) {
      e.when(neededRows() > first, [&] {
        for (int row = first; row < std::min(first + lanes, rows); row += lanes / kLanesInRow) {
          const Value known = held ? sources[row * kLanesInRow / lanes] : ask(row);
          const Int source = e(once && held ? e.make<OpaqueOp>(known) : known);
          for (int column = 0; column < columns; column += layout.panelColumns()) {
            const Offset at = along(inner, column, row);
            const Point from = along<Value>(inner, e(origin[inner]) + column, source);
            e.make<AsyncCopyOp>(window.stored(), indices, from[0], from[1],
                                (source >= 0) & isInside(e, window, origin, at, inner),
                                layout.addressOf(slot, own, at));
          }
        }
      });
    }
  }

  void unpack() {
    // So many pieces are in flight, in two registers each or three.
    constexpr int kSwizzleRows = 8;
    const int inFlight = isCrowded() ? 8 : 16;
    e.setInsertionPoint(op);
    const int panels = int(llvm::divideCeil(columns, layout.panelColumns()));
    const int batch = std::gcd(
        rows, std::max(kSwizzleRows, int(llvm::bit_floor(unsigned(4 * inFlight / panels)))));
    e.when(
        hasWholeRuns(e, window, length, columns), [&] { unpackRows(batch, length); },
        [&] { unpackRows(1, window.vectorLength()); });
    e.make<PublishOp>();
  }

private:
  static constexpr int kLanesInRow = kSwizzleBytes / kVectorBytes;

  /// Whether a second team of loaders leaves each few registers.
  bool isCrowded() const {
    constexpr uint32_t kRoomy = 144;
    auto role = op->getParentOfType<RoleOp>();
    return role && role.countWarps() > kHelpingWarps && role.getRegisters().value_or(0) < kRoomy;
  }

  /// A second half starts on a panel, or on a multiple of the swizzle's eight rows.
  int shift() const { return layout.offsetOf({0, int(op.getShift())}); }

  /// The matrix's row for one in 32 of the tile's, or -1.
  Values lookUpRows() {
    const Int count = e(e.createOrFold<memref::DimOp>(window.stored(), outer)),
              own = e.id(IdKind::Lane);
    Values checked;
    for (int first = 0; first < rows; first += lanes) {
      const Bool listed = (own + first < rows) & isInside(e, window, along<Value>(outer, own, e(0)),
                                                          along(outer, first, 0), outer);
      const Int row = window.rows()
                          ? lookUpRow(e, window.rows(), window.start(outer), own + first, listed)
                          : own + first + window.start(outer);
      checked.push_back(e.select(listed & (row >= 0) & (row < count), row, -1));
    }
    return checked;
  }

  Int neededRows() {
    if (window.mask[outer] != Mask::Any)
      return e(rows);
    return (e(window.limit[outer]) - window.start(outer)).min(rows);
  }

  void unpackRows(int batch, int longest) {
    const int together = lanes / kLanesInRow;
    const Int slot = layout.slotAddress(e, op.getSlot()) + shift();
    e.loop(0, neededRows(), std::max(batch, together), [&](Int first) {
      Point at = origin;
      at[outer] = first + origin[outer];
      const Int own = layout.offsetOf(e, at);
      SmallVector<std::pair<Offset, Fetched>> pieces;
      for (int row = 0; row < batch; row += together) {
        for (int column = 0; column < columns; column += layout.panelColumns()) {
          const Offset offset = along(inner, column, row);
          pieces.emplace_back(
              offset, fetchPiece(e, window, Piece::run(at, offset, inner, length), longest));
        }
      }
      for (const auto &[offset, piece] : pieces)
        e.make<SharedStoreOp>(piece.finish(e, window, getSharedBuffer(op.getStages()).element),
                              layout.addressOf(slot, own, offset));
    });
  }

  Emitter &e;
  mutable CopyOp op;
  const Window window;
  const SharedLayout layout;
  const int inner, outer, rows, columns, length, lanes;
  const Int lane;
  const Point origin;
};

} // namespace

LogicalResult gg::tile::copyByLoader(CopyOp op) {
  const SharedBuffer &to = getSharedBuffer(op.getStages());
  const bool gathers = !op.getBuffer().getDefiningOp<ScaledOp>();
  if (!op.getScales() && (to.layout != SharedBuffer::Layout::Swizzled ||
                          op.getShape()[to.contiguous] * to.bits() / 8 % kSwizzleBytes != 0 ||
                          (gathers && to.element != getElementTypeOrSelf(op.getBuffer()))))
    return op.emitOpError("cannot be left to a loader, which fills whole swizzled panels");
  Emitter e(op.getSlot().getDefiningOp());
  if (op.getScales()) {
    ScaleCopy copy(e, op, e.id(IdKind::Lane), getWarpLanes(op));
    const Values fetched = copy.fetch();
    e.setInsertionPoint(op);
    copy.put(fetched, op.getSlot(), op.getFactors());
    if (to.tiled)
      e.make<PublishOp>();
  } else if (gathers) {
    WarpCopy(e, op).gather();
  } else {
    WarpCopy(e, op).unpack();
  }
  return success();
}
