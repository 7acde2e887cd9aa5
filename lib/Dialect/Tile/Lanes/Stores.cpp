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
  Finished(Emitter &e, Value tile)
      : layout(tile.getType()), origin(layout.origin(e)), e(e), tile(tile), outputs(tile),
        epilogue(e, outputs) {}

  /// Later pieces will be computed where the loads of earlier ones may not have run.
  void forget() { epilogue.forget(); }

  Values evaluate(ArrayRef<Offset> positions) {
    return llvm::map_to_vector(positions, [&](Offset at) {
      epilogue.moveTo(layout.piece(origin, at), [&](const Piece &) {
        return SumsLayout(outputs.sums.getType()).unwrap(e, outputs.sums)[layout.indexOf(at)];
      });
      return epilogue.evaluate(tile);
    });
  }

  const SumsLayout layout;
  const Point origin;

private:
  Emitter &e;
  const Value tile;
  const Outputs outputs;
  Epilogue epilogue;
};

/// Each team passes boxes of one instruction's rows through its own buffers, in turn. They are
/// numbered along the width last, so that a narrow tile has the first ones.
class BoxWriter {
public:
  template <typename Op>
  BoxWriter(Emitter &e, Op op)
      : e(e), teams(*getTeamLayout(op.getValue().getType())), window(op.getWindow()),
        result(e, op.getValue()), wide(int(*op.getWide())), rows(teams.rowAxis()),
        columns(1 - rows), width(teams.tile[columns] / teams.teams[columns]),
        box(SharedLayout::of(op.getBuffers())),
        buffers(getSharedBuffer(op.getBuffers()).slots / teams.countTeams()),
        evictFirst(op.getEvictFirst()), team(teamOf(e, teams)),
        own(team * (buffers * box.bytes()) + box.address), leader(laneInTeam(e, teams).is(0)),
        start{teamStart(e, teams, 0), teamStart(e, teams, 1)} {}

  int countBoxes() const { return teams.countStoreBoxes(); }

  void store(int number) {
    const Offset step = along(rows, teams.span(rows), box.shape[columns]),
                 end = along(rows, teams.tile[rows], width);
    const int across = end[1 - wide] / step[1 - wide];
    const Offset at = along(wide, number / across * step[wide], number % across * step[1 - wide]);
    const Bool needed =
        at[wide] == 0 && wide != rows ? e.truth(true) : isInside(e, window, start, at, wide);
    e.when(needed, [&] { storeAt(at, number); });
  }

private:
  void storeAt(Offset at, int turn) {
    // The last tile's boxes have long left, so one wait frees every buffer.
    if (turn == 0 || turn >= buffers) {
      e.when(leader, [&] { e.make<AwaitStoresOp>(turn == 0 ? 0 : buffers - 1); });
      e.make<BarrierOp>(team, teams.instruction->lanes());
    }
    const Int buffer = own + turn % buffers * box.bytes();
    write(buffer, at);
    e.make<PublishOp>();
    e.make<BarrierOp>(team, teams.instruction->lanes());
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
                          box.shape[1 - inner], box.panelColumns(), evictFirst);
    });
  }

  void storeByLanes(Int buffer, const Window &place) {
    const int inner = box.contiguous, length = kVectorBytes * 8 / box.bits;
    const int across = box.shape[inner] / length;
    const VectorType type = carrierOf(getElementTypeOrSelf(window.buffer), length);
    e.loop(0, across * box.shape[1 - inner], teams.instruction->lanes(), [&](Int first) {
      const Int unit = first + laneInTeam(e, teams);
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
    const int n = teams.instruction->n;
    Steps steps = doubling(1 - box.contiguous, 1, 8);
    steps.append({along(rows, 8, 0), along(rows, 0, n)});
    steps.append(doubling(rows, 16, teams.instruction->m));
    const Int lane = box.offsetOf(e, placeOf(e, laneInTeam(e, teams), steps));
    SmallVector<Offset> positions;
    for (int column = 0; column < box.shape[columns]; column += n)
      positions.push_back(
          along(rows, first[rows] / teams.span(rows), (first[columns] + column) / n));
    result.forget();
    const Values pieces = result.evaluate(positions);
    for (int piece = 0; piece < int(pieces.size()); piece += 2) {
      const Value matrices = e.join(ArrayRef(pieces).slice(piece, 2));
      e.make<StoreMatricesOp>(matrices, box.addressOf(buffer, lane, along(rows, 0, piece * n)),
                              box.contiguous == rows);
    }
  }

  Emitter &e;
  const TeamLayout &teams;
  const Window window;
  Finished result;
  /// The result's axes along the tile's width, and along the instruction's M and N.
  const int wide, rows, columns;
  /// A team's columns.
  const int width;
  const SharedLayout box;
  /// Those of one team.
  const int buffers;
  const bool evictFirst;
  const Int team, own;
  const Bool leader;
  const Point start;
};

void storeFromRegisters(Emitter &e, StoreOp op) {
  const TeamLayout &teams = *getTeamLayout(op.getValue().getType());
  // What a batch reads is asked for before any of it is written, as the two may alias.
  constexpr size_t kBatchElements = 32;
  const size_t batch = std::max<size_t>(1, kBatchElements / teams.instruction->d.registers());
  const Window window = op.getWindow();
  Finished result(e, op.getValue());
  const SmallVector<Offset> positions = result.layout.positions();
  for (size_t first = 0; first < positions.size(); first += batch) {
    const ArrayRef<Offset> taken = ArrayRef(positions).drop_front(first).take_front(batch);
    for (auto [at, value] : llvm::zip(taken, result.evaluate(taken)))
      storePiece(e, window, result.layout.piece(result.origin, at), window.vectorLength(), value);
  }
}

} // namespace

void gg::tile::storeFromSums(StoreOp op) {
  Emitter e(op);
  if (!op.getBuffers())
    return storeFromRegisters(e, op);
  BoxWriter writer(e, op);
  for (int box = 0; box < writer.countBoxes(); ++box)
    writer.store(box);
}

void gg::tile::distributeStoreBox(StoreBoxOp op) {
  Emitter e(op);
  BoxWriter writer(e, op);
  e.branch(op.getBox(), writer.countBoxes(), [&](int box) { writer.store(box); });
  op.erase();
}

void gg::tile::distributeHold(HoldOp op) {
  Emitter e(op);
  Finished result(e, op.getValue());
  replace(op, wrapPieces(e, op.getType(), result.evaluate(result.layout.positions())));
}
