//===- Stores.cpp - From sums in registers to the result ------------------===//

#include "Distribute.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

class StoreWriter {
public:
  StoreWriter(const Outputs &outputs, const Config &config)
      : outputs(outputs), op(outputs.stores.front()), e(op), config(config), window(op.getWindow()),
        layout(config, op.getValue().getType()), origin(layout.origin(e)), rows(config.rowAxis()),
        columns(1 - rows) {}

  void storeFromRegisters() {
    // What a batch reads is asked for before any of it is written, as the two may alias.
    constexpr size_t kBatchElements = 32;
    const size_t batch = std::max<size_t>(1, kBatchElements / config.instruction->d.registers());
    const SmallVector<Offset> positions = layout.positions();
    Epilogue epilogue(e, outputs);
    for (size_t first = 0; first < positions.size(); first += batch) {
      const ArrayRef<Offset> taken = ArrayRef(positions).drop_front(first).take_front(batch);
      const Values values =
          llvm::map_to_vector(taken, [&](Offset at) { return evaluate(epilogue, at); });
      for (auto [at, value] : llvm::zip(taken, values))
        storePiece(e, window, layout.piece(origin, at), window.vectorLength(), value);
    }
  }

  /// Each team passes boxes of one instruction's rows through its own buffers, in turn.
  void storeInBulk(int buffers, int wide) {
    const int width = config.tile[columns] / config.teams[columns];
    const int boxRows = config.instruction->m, boxColumns = std::min(width, boxRows);
    const SharedLayout box = {0, along(rows, boxRows, boxColumns), window.contiguous(),
                              window.bits()};
    const Int team = teamOf(e, config), own = team * (config.storeBuffers * box.bytes()) + buffers;
    const Bool leader = laneInTeam(e, config).is(0);
    int turn = 0;
    const Point start = {teamStart(e, config, 0), teamStart(e, config, 1)};
    auto storeBox = [&](Offset at) {
      // The last tile's boxes have long left, so one wait frees every buffer.
      if (turn == 0 || turn >= config.storeBuffers) {
        e.when(leader, [&] { e.make<AwaitStoresOp>(turn == 0 ? 0 : config.storeBuffers - 1); });
        e.make<BarrierOp>(team);
      }
      const Int buffer = own + turn++ % config.storeBuffers * box.bytes();
      writeBox(box, buffer, at[rows] / config.span(rows), at[columns]);
      e.make<PublishOp>();
      e.make<BarrierOp>(team);
      const Values indices = getIndicesAt(e, window, {e(start[0]) + at[0], e(start[1]) + at[1]});
      e.when(leader, [&] {
        e.make<BulkStoreOp>(window.buffer, indices, getBulkEnd(window), buffer,
                            box.shape[1 - box.contiguous], box.panelColumns());
      });
    };
    const Offset step = along(rows, config.span(rows), boxColumns),
                 end = along(rows, config.tile[rows], width);
    for (int outer = 0; outer < end[wide]; outer += step[wide]) {
      const Bool needed = outer == 0 && wide != rows
                              ? e.truth(true)
                              : isInside(e, window, start, along(wide, outer, 0), wide);
      e.when(needed, [&] {
        for (int inner = 0; inner < end[1 - wide]; inner += step[1 - wide])
          storeBox(along(wide, outer, inner));
      });
    }
  }

private:
  Value evaluate(Epilogue &epilogue, Offset position) {
    epilogue.moveTo(layout.piece(origin, position), [&](const Piece &) {
      return SumsLayout(config, outputs.sums.getType())
          .unwrap(e, outputs.sums)[layout.indexOf(position)];
    });
    return epilogue.evaluate(op.getValue());
  }

  /// Two pieces are the four 8 x 8 matrices of one store; each warp of the team has 16 rows.
  void writeBox(const SharedLayout &box, Int buffer, int row, int column) {
    const int width = config.instruction->n;
    Steps steps = doubling(1 - box.contiguous, 1, 8);
    steps.append({along(rows, 8, 0), along(rows, 0, width)});
    steps.append(doubling(rows, 16, config.instruction->m));
    const Int own = box.offsetOf(e, placeOf(e, laneInTeam(e, config), steps));
    Epilogue epilogue(e, outputs);
    for (int at = 0; at < box.shape[columns]; at += 2 * width) {
      const int piece = (column + at) / width;
      const Values pair = {evaluate(epilogue, along(rows, row, piece)),
                           evaluate(epilogue, along(rows, row, piece + 1))};
      const Value matrices = e.join(pair);
      e.make<StoreMatricesOp>(matrices, box.addressOf(buffer, own, along(rows, 0, at)),
                              box.contiguous == rows);
    }
  }

  const Outputs &outputs;
  StoreOp op;
  Emitter e;
  const Config &config;
  const Window window;
  const SumsLayout layout;
  const Point origin;
  /// The result's axes along the instruction's M and N.
  const int rows, columns;
};

} // namespace

void gg::tile::storeFromSums(const Outputs &outputs, const Config &config, int wide, int buffers) {
  StoreWriter writer(outputs, config);
  config.storeBuffers > 0 ? writer.storeInBulk(buffers, wide) : writer.storeFromRegisters();
}
