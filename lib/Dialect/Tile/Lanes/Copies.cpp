//===- Copies.cpp - From global to shared memory --------------------------===//

#include "Distribute.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// A tile that the block's threads copy, 16 bytes each at a time.
class LaneCopy {
public:
  template <typename Op>
  LaneCopy(Emitter &e, Op op, const Config &config)
      : e(e), window(op.getWindow()), layout(SharedLayout::of(op.getStages(), config)),
        shape{int(op.getShape()[0]), int(op.getShape()[1])}, inner(window.contiguous()),
        length(kVectorBytes * 8 / window.bits()), depth(inner == layout.contiguous ? 1 : 4),
        threads(config.multiplyingThreads()), thread(e.id(IdKind::Thread)), aligned(findAligned()),
        busy(e.truth(true)) {
    const Steps steps = findSteps();
    const size_t threadBits = std::min<size_t>(llvm::Log2_32(threads), steps.size());
    origin = placeOf(e, thread, ArrayRef(steps).take_front(threadBits));
    // Through registers, spare threads repeat the work of others: a branch would cut the K step.
    if (1 << threadBits < threads && config.copy == Copy::Async)
      busy = thread < 1 << threadBits;
    for (int turn = 0; turn < 1 << (steps.size() - threadBits); ++turn)
      if (const Offset at = placeOf(turn, ArrayRef(steps).drop_front(threadBits));
          at[0] < shape[0] && at[1] < shape[1])
        turns.push_back(at);
  }

  void copyAsynchronously(Value slot) {
    write(slot, [&](size_t turn, function_ref<Int(Offset)> addressOf) {
      const Offset at = turns[turn];
      const Value row = e(origin[0]) + at[0], column = e(origin[1]) + at[1];
      const Value inside = isInside(e, window, origin, at);
      e.make<AsyncCopyOp>(window.buffer, window.indices, row, column, inside, addressOf(at));
    });
  }

  /// `depth` vectors for each turn.
  Values fetch() {
    Values vectors;
    const auto type = VectorType::get(length, window.buffer.getType().getElementType());
    for (const Offset turn : turns) {
      for (int index = 0; index < depth; ++index) {
        const Offset at = turn + along(inner, 0, index);
        const Value row = e(origin[0]) + at[0], column = e(origin[1]) + at[1];
        const Value active = isInside(e, window, origin, at) & aligned;
        vectors.push_back(
            e.make<GlobalLoadOp>(type, window.buffer, window.indices, row, column, active));
      }
    }
    return vectors;
  }

  void put(ArrayRef<Value> vectors, Value slot) {
    write(slot, [&](size_t turn, function_ref<Int(Offset)> addressOf) {
      if (depth == 1) {
        e.make<SharedStoreOp>(vectors[turn], addressOf(turns[turn]));
        return;
      }
      for (int index = 0; index < length; ++index) {
        const Value turned = e.gather(llvm::map_to_vector(
            vectors.slice(turn * depth, depth), [&](Value row) { return std::pair(row, index); }));
        e.make<SharedStoreOp>(turned, addressOf(turns[turn] + along(inner, index, 0)));
      }
    });
  }

private:
  /// Whether each 16 bytes are aligned, and lie wholly on one side of the limit.
  Bool findAligned() {
    if (window.vectorLength() == length || window.alignedLength() < length)
      return e.truth(window.vectorLength() == length);
    const Int start = e(window.start(inner)), limit = e(window.limit[inner]);
    const Bool ends = (limit % length).is(0) | (limit - start >= layout.shape[inner]);
    return (start % length).is(0) & ends;
  }

  /// Neighbouring threads read neighbouring bytes. Where they turn the tile, four do so and the
  /// next four take other rows, so that their writes reach different banks.
  Steps findSteps() const {
    Steps steps = doubling(inner, length, layout.shape[inner]);
    const Steps rows = doubling(1 - inner, depth, layout.shape[1 - inner]);
    const size_t early = depth == 1 ? 0 : std::min<size_t>(2, rows.size());
    steps.insert(steps.begin() + std::min<size_t>(2, steps.size()), rows.begin(),
                 rows.begin() + early);
    steps.append(rows.begin() + early, rows.end());
    return steps;
  }

  void write(Value slot, function_ref<void(size_t, function_ref<Int(Offset)>)> writeTurn) {
    const Int base = layout.slotAddress(e, slot), own = layout.offsetOf(e, origin);
    auto writeTurns = [&] {
      for (size_t turn = 0; turn < turns.size(); ++turn)
        writeTurn(turn, [&](Offset at) { return layout.addressOf(base, own, at); });
    };
    e.when(aligned, [&] { e.when(busy, writeTurns); }, [&] { copyNarrowly(base); });
  }

  void copyNarrowly(Int base) {
    const int dim = layout.contiguous, across = shape[dim] / length;
    const int units = across * shape[1 - dim];
    // All lanes go round together, or a back end may take the K loop around this for divergent.
    e.loop(0, units, threads, [&](Int first) {
      const Int unit = (first + thread).min(units - 1);
      const Value column = unit % across * length, row = unit / across;
      const Piece piece = Piece::run(along(dim, column, row), {0, 0}, dim, length);
      const Value value = loadPiece(e, window, piece, window.vectorLength());
      e.make<SharedStoreOp>(value, base + layout.offsetOf(e, piece.origin));
    });
  }

  Emitter &e;
  const Window window;
  const SharedLayout layout;
  const Offset shape;
  /// A thread takes `depth` rows of `length` elements along `inner` in each turn.
  const int inner, length, depth;
  const int threads;
  const Int thread;
  const Bool aligned;
  Bool busy;
  Point origin;
  SmallVector<Offset> turns;
};

/// One box for each panel. The blocks of a cluster share out the panels if they can, else the rows.
LogicalResult copyInBulk(Emitter &e, CopyOp op, const Config &config) {
  const Window window = op.getWindow();
  const SharedLayout layout = SharedLayout::of(op.getStages(), config);
  const int inner = window.contiguous(), columns = layout.panelColumns();
  if (!op.getRing() || (window.mask[inner] == Mask::Zero && !window.endsAtEdge(inner)))
    return op.emitOpError("cannot be a bulk copy, which needs a ring and whole rows");

  Offset share = {int(op.getShape()[0]), int(op.getShape()[1])};
  Point own = {e(0), e(0)};
  if (op.getMulticast()) {
    const int dim = share[inner] % (columns * config.cluster) == 0 ? inner : 1 - inner;
    share[dim] /= config.cluster;
    own[dim] = e.id(IdKind::Block) % config.cluster * share[dim];
  }
  const Int slot = layout.slotAddress(e, op.getSlot());
  const Value end = window.mask[1 - inner] == Mask::Zero ? getBulkEnd(window) : Value();
  for (int column = 0; column < share[inner]; column += columns) {
    Point at = own;
    at[inner] = e(own[inner]) + column;
    const Values indices = getIndicesAt(e, window, at);
    e.make<BulkLoadOp>(window.buffer, indices, end, slot + layout.offsetOf(e, at), share[1 - inner],
                       columns, op.getRing(), op.getMulticast());
  }
  return success();
}

} // namespace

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

LogicalResult gg::tile::distributeCopy(CopyOp op, const Config &config) {
  Emitter e(op);
  if (config.copy == Copy::Async)
    LaneCopy(e, op, config).copyAsynchronously(op.getSlot());
  else if (failed(copyInBulk(e, op, config)))
    return failure();
  op.erase();
  return success();
}

LogicalResult gg::tile::distributePut(PutOp op, const Config &config) {
  auto fetch = op.getFetched().getDefiningOp<FetchOp>();
  if (!fetch || !fetch->hasOneUse())
    return op.emitOpError("must be the only user of a tile.fetch");
  Emitter e(fetch);
  LaneCopy copy(e, fetch, config);
  const Values vectors = copy.fetch();
  e.setInsertionPoint(op);
  copy.put(vectors, op.getSlot());
  op.erase();
  fetch.erase();
  return success();
}
