//===- Stores.cpp - From sums in registers to the result ------------------===//

#include "Distribute.h"
#include "gg/Runtime/LaunchPlan.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// A tile that is computed from the sums where they lie.
class Finished {
public:
  Finished(Emitter &e, Value tile, const Config &config)
      : layout(config, tile.getType()), origin(layout.origin(e)), e(e), tile(tile), config(config),
        outputs(tile), epilogue(e, outputs) {}

  /// Later pieces will be computed where the loads of earlier ones may not have run.
  void forget() { epilogue.forget(); }

  Values evaluate(ArrayRef<Offset> positions) {
    return llvm::map_to_vector(positions, [&](Offset at) {
      epilogue.moveTo(layout.piece(origin, at), [&](const Piece &) {
        return SumsLayout(config, outputs.sums.getType())
            .unwrap(e, outputs.sums)[layout.indexOf(at)];
      });
      return epilogue.evaluate(tile);
    });
  }

  const SumsLayout layout;
  const Point origin;

private:
  Emitter &e;
  const Value tile;
  const Config &config;
  const Outputs outputs;
  Epilogue epilogue;
};

/// Each team passes boxes of one instruction's rows through its own buffers, in turn. They are
/// numbered along the width last, so that a narrow tile has the first ones.
class BoxWriter {
public:
  template <typename Op>
  BoxWriter(Emitter &e, Op op, const Config &config, int wide, int buffers)
      : e(e), config(config), window(op.getWindow()), result(e, op.getValue(), config), wide(wide),
        rows(config.rowAxis()), columns(1 - rows),
        width(config.tile[columns] / config.teams[columns]),
        box{0, along(rows, config.instruction->m, std::min(width, config.instruction->m)),
            window.contiguous(), window.bits()},
        team(teamOf(e, config)), own(team * (config.storeBuffers * box.bytes()) + buffers),
        leader(laneInTeam(e, config).is(0)),
        start{teamStart(e, config, 0), teamStart(e, config, 1)} {}

  void store(int number) {
    const Offset step = along(rows, config.span(rows), box.shape[columns]),
                 end = along(rows, config.tile[rows], width);
    const int across = end[1 - wide] / step[1 - wide];
    const Offset at = along(wide, number / across * step[wide], number % across * step[1 - wide]);
    const Bool needed =
        at[wide] == 0 && wide != rows ? e.truth(true) : isInside(e, window, start, at, wide);
    e.when(needed, [&] { storeAt(at, number); });
  }

private:
  void storeAt(Offset at, int turn) {
    // The last tile's boxes have long left, so one wait frees every buffer.
    if (turn == 0 || turn >= config.storeBuffers) {
      e.when(leader, [&] { e.make<AwaitStoresOp>(turn == 0 ? 0 : config.storeBuffers - 1); });
      e.make<BarrierOp>(team);
    }
    const Int buffer = own + turn % config.storeBuffers * box.bytes();
    write(buffer, at);
    e.make<PublishOp>();
    e.make<BarrierOp>(team);
    Window place = window;
    for (const int dim : {0, 1})
      place.start(dim) = e(window.start(dim)) + (e(start[dim]) + at[dim]);
    // A bulk store finishes the 16 bytes in which a row ends, so lanes store a box that holds such
    // an end. Its bulk store then lies past the matrix: the waits count one for each box.
    const int inner = box.contiguous;
    const Bool whole = hasWholeRuns(e, place, kVectorBytes * 8 / box.bits, box.shape[inner]);
    e.when(~whole, [&] { storeByLanes(buffer, place); });
    place.start(inner) = e.select(whole, place.start(inner), kMaxExtent);
    e.when(leader, [&] {
      e.make<BulkStoreOp>(window.buffer, place.indices, getBulkEnd(window), buffer,
                          box.shape[1 - inner], box.panelColumns(), config.evictResult);
    });
  }

  void storeByLanes(Int buffer, const Window &place) {
    const int inner = box.contiguous, length = kVectorBytes * 8 / box.bits;
    const int across = box.shape[inner] / length;
    const VectorType type = carrierOf(getElementTypeOrSelf(window.buffer), length);
    e.loop(0, across * box.shape[1 - inner], config.instruction->lanes(), [&](Int first) {
      const Int unit = first + laneInTeam(e, config);
      e.when(unit < across * box.shape[1 - inner], [&] {
        const Point at = along<Value>(inner, unit % across * length, unit / across);
        const Value values = e.make<SharedLoadOp>(type, buffer + box.offsetOf(e, at));
        const Piece run = Piece::run(at, {0, 0}, inner, length);
        e.when(
            isInside(e, place, at, run.elements.back(), inner),
            [&] { storePiece(e, place, run, length, values); },
            [&] { storePiece(e, place, run, place.vectorLength(), values); });
      });
    });
  }

  /// Two pieces are the four 8 x 8 matrices of one store; each warp of the team has 16 rows.
  void write(Int buffer, Offset first) {
    const int n = config.instruction->n;
    Steps steps = doubling(1 - box.contiguous, 1, 8);
    steps.append({along(rows, 8, 0), along(rows, 0, n)});
    steps.append(doubling(rows, 16, config.instruction->m));
    const Int lane = box.offsetOf(e, placeOf(e, laneInTeam(e, config), steps));
    SmallVector<Offset> positions;
    for (int column = 0; column < box.shape[columns]; column += n)
      positions.push_back(
          along(rows, first[rows] / config.span(rows), (first[columns] + column) / n));
    result.forget();
    const Values pieces = result.evaluate(positions);
    for (int piece = 0; piece < int(pieces.size()); piece += 2) {
      const Value matrices = e.join(ArrayRef(pieces).slice(piece, 2));
      e.make<StoreMatricesOp>(matrices, box.addressOf(buffer, lane, along(rows, 0, piece * n)),
                              box.contiguous == rows);
    }
  }

  Emitter &e;
  const Config &config;
  const Window window;
  Finished result;
  /// The result's axes along the tile's width, and along the instruction's M and N.
  const int wide, rows, columns;
  /// A team's columns.
  const int width;
  const SharedLayout box;
  const Int team, own;
  const Bool leader;
  const Point start;
};

void storeFromRegisters(Emitter &e, StoreOp op, const Config &config) {
  // What a batch reads is asked for before any of it is written, as the two may alias.
  constexpr size_t kBatchElements = 32;
  const size_t batch = std::max<size_t>(1, kBatchElements / config.instruction->d.registers());
  const Window window = op.getWindow();
  Finished result(e, op.getValue(), config);
  const SmallVector<Offset> positions = result.layout.positions();
  for (size_t first = 0; first < positions.size(); first += batch) {
    const ArrayRef<Offset> taken = ArrayRef(positions).drop_front(first).take_front(batch);
    for (auto [at, value] : llvm::zip(taken, result.evaluate(taken)))
      storePiece(e, window, result.layout.piece(result.origin, at), window.vectorLength(), value);
  }
}

} // namespace

void gg::tile::storeFromSums(StoreOp op, const Config &config, int wide, int buffers) {
  Emitter e(op);
  if (config.storeBuffers == 0)
    return storeFromRegisters(e, op, config);
  BoxWriter writer(e, op, config, wide, buffers);
  for (int box = 0; box < config.storeBoxes(); ++box)
    writer.store(box);
}

void gg::tile::distributeStoreBox(StoreBoxOp op, const Config &config, int wide, int buffers) {
  Emitter e(op);
  BoxWriter writer(e, op, config, wide, buffers);
  e.branch(op.getBox(), config.storeBoxes(), [&](int box) { writer.store(box); });
  op.erase();
}

void gg::tile::distributeHold(HoldOp op, const Config &config) {
  Emitter e(op);
  Finished result(e, op.getValue(), config);
  replace(op, wrapPieces(e, op.getType(), result.evaluate(result.layout.positions())));
}
