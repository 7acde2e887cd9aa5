//===- Stores.cpp - From sums in registers to the result ------------------===//

#include "Distribute.h"
#include "gg/Runtime/LaunchPlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <list>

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
      epilogue.moveTo(layout.piece(origin, at), [&](const Piece &piece) {
        const SumsLayout all(outputs.sums.getType());
        const auto [row, column] = piece.elements.front();
        return all.unwrap(
            e,
            outputs.sums)[all.indexOf({row / all.teams.stride(0), column / all.teams.stride(1)})];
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
        evictFirst(op.getEvictFirst()), adds(op.getAdd()), team(teamOf(e, teams)),
        own(team * (buffers * box.bytes()) + box.address), leader(laneInTeam(e, teams).is(0)),
        start{teamStart(e, teams, 0), teamStart(e, teams, 1)} {}

  int countBoxes() const { return teams.countStoreBoxes(); }

  /// `turn` counts the boxes of all the tile's results.
  void store(int number, int turn) {
    const Offset at = startOf(number);
    Window unskipped = window;
    unskipped.skip = nullptr;
    const Bool needed =
        at[wide] == 0 && wide != rows ? e.truth(true) : isInside(e, unskipped, start, at, wide);
    // What is added to is asked for early. More of it at once would spill, and gains nothing.
    constexpr int kRegistersAhead = 32;
    const int each = box.shape[0] * box.shape[1] * window.bits() / 32 / teams.instruction->lanes();
    while (adds &&
           int(old.size()) < std::min(countBoxes(), number + std::max(1, kRegistersAhead / each)))
      old.push_back(loadWhole(windowAt(startOf(int(old.size())))));
    e.when(needed, [&] { storeAt(at, number, turn); });
  }

private:
  Offset startOf(int number) const {
    const Offset step = along(rows, teams.span(rows), box.shape[columns]),
                 end = along(rows, teams.tile[rows], width);
    const int across = end[1 - wide] / step[1 - wide];
    return along(wide, number / across * step[wide], number % across * step[1 - wide]);
  }

  Window windowAt(Offset at) {
    Window place = window;
    for (const int dim : {0, 1})
      place.start(dim) = e(window.start(dim)) + (e(start[dim]) + at[dim]);
    if (place.skip)
      place.skip = e(place.skip) - (e(start[place.skipped]) + at[place.skipped]);
    return place;
  }

  void storeAt(Offset at, int number, int turn) {
    const int inner = box.contiguous, panels = box.shape[inner] / box.panelColumns();
    // The memory could add in a bulk store, but at two thirds of the speed.
    const bool inBulk = !adds && !hasSeparateGroups(window.buffer);
    // The last tile's boxes have long left, so one wait frees every buffer.
    if (turn == 0 || turn >= buffers) {
      e.when(leader & e.truth(inBulk),
             [&] { e.make<AwaitStoresOp>(turn == 0 ? 0 : (buffers - 1) * panels); });
      e.make<BarrierOp>(team, teams.instruction->lanes());
    }
    const Int buffer = own + turn % buffers * box.bytes();
    box.bits == 16 ? writeMatrices(buffer, at) : writeRuns(buffer, at);
    if (inBulk)
      e.make<PublishOp>();
    e.make<BarrierOp>(team, teams.instruction->lanes());
    Window place = windowAt(at);
    if (!inBulk)
      return e.when(
          isWhole(place), [&] { storeWholeByLanes(buffer, place, adds ? old[number] : Values()); },
          [&] { storeByLanes(buffer, place); });
    // Lanes store what a bulk store cannot. That then lies past the matrix: the waits count one for
    // each panel.
    const Bool whole = suitsBulkStore(place);
    e.when(~whole, [&] { storeByLanes(buffer, place); });
    place.start(inner) = e.select(whole, place.start(inner), kMaxExtent);
    e.when(leader, [&] {
      for (int column = 0; column < box.shape[inner]; column += box.panelColumns())
        e.make<BulkStoreOp>(window.buffer,
                            getIndicesAt(e, place, along<Value>(inner, e(column), e(0))),
                            getBulkEnd(window), buffer + box.offsetOf(along(inner, column, 0)),
                            box.shape[1 - inner], box.panelColumns(), evictFirst);
    });
  }

  int runLength() const { return kVectorBytes * 8 / window.bits(); }
  VectorType runType() const { return carrierOf(getElementTypeOrSelf(window.buffer), runLength()); }

  Value readRun(Int buffer, Point at) {
    const int inner = box.contiguous, length = kVectorBytes * 8 / box.bits;
    const Type type = adds ? VectorType::get(length, e.getF32Type()) : runType();
    Values parts;
    for (int first = 0; first < runLength(); first += length)
      parts.push_back(e.make<SharedLoadOp>(
          type,
          buffer + box.offsetOf(e, along<Value>(inner, e(at[inner]) + first, at[1 - inner]))));
    return e.join(parts);
  }

  Value add(Value sums, Value before) {
    return e.round(e.make<arith::AddFOp>(sums, e.round(before, e.getF32Type())),
                   getElementTypeOrSelf(before));
  }

  Bool isWhole(const Window &place) {
    return isInside(e, place, {e(0), e(0)}, {0, 0}) &
           isInside(e, place, {e(0), e(0)}, box.shape + Offset{-1, -1}) &
           hasWholeRuns(e, place, runLength(), box.shape[box.contiguous]);
  }

  static Window withoutGuards(Window place) {
    place.mask = {Mask::None, Mask::None};
    place.skip = nullptr;
    return place;
  }

  /// The lane's part of a whole box.
  SmallVector<Piece> listRuns() {
    const int inner = box.contiguous, length = runLength(), across = box.shape[inner] / length;
    const Int lane = laneInTeam(e, teams);
    const Point own = along<Value>(inner, lane % across * length, lane / across);
    SmallVector<Piece> runs;
    for (int row = 0; row < box.shape[1 - inner]; row += teams.instruction->lanes() / across)
      runs.push_back(Piece::run(own, along(inner, 0, row), inner, length));
    return runs;
  }

  /// As words, which nothing touches until they are needed. Zeros if the box is not whole.
  Values loadWhole(const Window &place) {
    const auto words = VectorType::get(kVectorBytes / 4, e.getI32Type());
    const SmallVector<Piece> runs = listRuns();
    return e.choose(
        isWhole(place),
        [&] {
          return llvm::map_to_vector(runs, [&](const Piece &run) {
            return e.reinterpret(loadPiece(e, withoutGuards(place), run, runLength()), words);
          });
        },
        [&] { return Values(runs.size(), e.number(words, 0)); });
  }

  /// It skips nothing, and within a row it stops only where the buffer ends, after whole 16 bytes.
  Bool suitsBulkStore(const Window &place) {
    const int inner = box.contiguous;
    Bool whole = hasWholeRuns(e, place, runLength(), box.shape[inner]);
    if (!place.endsAtEdge(inner) && place.mask[inner] != Mask::None)
      whole = whole & (e(place.limit[inner]) - place.start(inner) >= box.shape[inner]);
    return place.skip ? whole & (e(place.skip) <= 0) : whole;
  }

  void storeWholeByLanes(Int buffer, const Window &place, const Values &before) {
    for (auto [index, run] : llvm::enumerate(listRuns())) {
      const Offset first = run.elements.front();
      Value values = readRun(buffer, {e(run.origin[0]) + first[0], e(run.origin[1]) + first[1]});
      if (adds)
        values = add(values, e.reinterpret(before[index], runType()));
      storePiece(e, withoutGuards(place), run, runLength(), values);
    }
  }

  void storeByLanes(Int buffer, const Window &place) {
    const int inner = box.contiguous, length = runLength(), across = box.shape[inner] / length;
    e.loop(0, across * box.shape[1 - inner], teams.instruction->lanes(), [&](Int first) {
      const Int unit = first + laneInTeam(e, teams);
      e.when(unit < across * box.shape[1 - inner], [&] {
        const Point at = along<Value>(inner, unit % across * length, unit / across);
        const Value values = readRun(buffer, at);
        const Piece run = Piece::run(at, {0, 0}, inner, length);
        auto storeIn = [&](int longest) {
          storePiece(e, place, run, longest,
                     adds ? add(values, loadPiece(e, place, run, longest)) : values);
        };
        e.when(
            isInside(e, place, at, run.elements.back(), inner) &
                isInside(e, place, at, {0, 0}, inner),
            [&] { storeIn(length); }, [&] { storeIn(place.vectorLength()); });
      });
    });
  }

  /// Those of the box that starts at `first`.
  Values evaluate(Offset first) {
    SmallVector<Offset> positions;
    for (int column = 0; column < box.shape[columns]; column += teams.instruction->n)
      positions.push_back(along(rows, first[rows] / teams.span(rows),
                                (first[columns] + column) / teams.instruction->n));
    result.forget();
    return result.evaluate(positions);
  }

  void writeRuns(Int buffer, Offset first) {
    const Int lane = box.offsetOf(
        e, placeOf(e, laneInTeam(e, teams), orient(teams.instruction->d.laneBits, rows)));
    for (auto [index, values] : llvm::enumerate(evaluate(first))) {
      const Piece piece = result.layout.piece({}, along(rows, 0, int(index)));
      const int length = piece.runLength(box.contiguous, kVectorBytes * 8 / box.bits);
      for (int element = 0; element < piece.size(); element += length)
        e.make<SharedStoreOp>(e.slice(values, element, length),
                              box.addressOf(buffer, lane, piece.elements[element]));
    }
  }

  /// Two pieces are the four 8 x 8 matrices of one store; each warp of the team has 16 rows.
  void writeMatrices(Int buffer, Offset first) {
    const int n = teams.instruction->n;
    Steps steps = doubling(1 - box.contiguous, 1, 8);
    steps.append({along(rows, 8, 0), along(rows, 0, n)});
    steps.append(orient(ArrayRef(teams.instruction->d.laneBits).drop_front(steps.size()), rows));
    const Int lane = box.offsetOf(e, placeOf(e, laneInTeam(e, teams), steps));
    const Values pieces = evaluate(first);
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
  const bool evictFirst, adds;
  const Int team, own;
  const Bool leader;
  const Point start;
  /// For each box so far, what it is added to.
  SmallVector<Values> old;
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

/// The results take turns with each box, so that a narrow tile still has the first turns.
void gg::tile::storeFromSums(ArrayRef<StoreOp> stores) {
  Emitter e(stores.back());
  std::list<BoxWriter> writers;
  for (StoreOp op : stores)
    op.getBuffers() ? void(writers.emplace_back(e, op)) : storeFromRegisters(e, op);
  for (int box = 0, turn = 0; !writers.empty() && box < writers.front().countBoxes(); ++box)
    for (BoxWriter &writer : writers)
      writer.store(box, turn++);
}

void gg::tile::distributeStoreBox(StoreBoxOp op) {
  Emitter e(op);
  BoxWriter writer(e, op);
  e.branch(op.getBox(), writer.countBoxes(), [&](int box) { writer.store(box, box); });
  op.erase();
}

void gg::tile::distributeHold(HoldOp op) {
  Emitter e(op);
  Finished result(e, op.getValue());
  replace(op, wrapPieces(e, op.getType(), result.evaluate(result.layout.positions())));
}
