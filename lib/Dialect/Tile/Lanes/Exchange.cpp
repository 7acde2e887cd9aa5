//===- Exchange.cpp - Finishing a tile in the order of memory -------------===//
//
// The sums pass through shared memory, some rows at a time, and each thread takes runs of
// neighbours from there. Pairs of columns then meet in one thread wherever the instruction left
// them, every access is wide, and the epilogue's code is a loop and not one copy for each sum.
//
//===----------------------------------------------------------------------===//

#include "Distribute.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

constexpr int kRun = Outputs::kRun, kSumsInVector = kVectorBytes / 4;

class Exchange {
public:
  Exchange(const Outputs &outputs, RunsAttr runs)
      : outputs(outputs), e(outputs.stores.back()), axis(runs.getAxis()), inner(outputs.runDim),
        height(runs.getChunk()), threads(countThreads(outputs.stores.back())), busy(e.truth(true)) {
    if (outputs.sums) {
      op = outputs.sums.getDefiningOp<ExchangeOp>();
      stride = getSharedBuffer(op.getThrough()).shape[inner] + kLinePadding;
    }
    Offset chunk = outputs.shape;
    chunk[axis] = height;
    const int across = chunk[inner] / kRun, together = threads / across;
    const Int thread = e.id(IdKind::Thread);
    Int line = thread / across;
    if (const int lines = chunk[1 - inner]; lines < together) {
      busy = line < lines;
      line = line.min(lines - 1);
    }
    origin = along<Value>(inner, thread % across * kRun, line);
    for (int first = 0; first < chunk[1 - inner]; first += together)
      turns.push_back(along(inner, 0, first));
  }

  void run() {
    const Window window = StoreOp(outputs.stores.front()).getWindow();
    const Int rows = (e(window.limit[axis]) - window.start(axis)).min(outputs.shape[axis]);
    const bool alternates = op && getSharedBuffer(op.getThrough()).slots > 1;
    const Values fixed = fetch(e(0), false), initial = fetch(e(0), true);
    if (alternates) // Slower warps may still read the last tile's buffers.
      barrier();
    e.loop(0, rows, height, initial, [&](Int first, ValueRange moving) {
      const Int chunk = first / height, buffer = findSlot(chunk);
      // The next chunk's inputs are on their way while this one is finished.
      const Values next = fetch((first + height).min(outputs.shape[axis] - height), true);
      if (op) {
        if (!alternates)
          barrier();
        writeSums(chunk, buffer);
        barrier();
      }
      e.when(busy, [&] { finish(first, buffer, fixed, moving); });
      return next;
    });
  }

private:
  void barrier() { e.make<BarrierOp>(Value(), op->getParentOfType<RoleOp>() ? threads : 0); }

  Int findSlot(Int chunk) {
    if (!op)
      return chunk;
    const SharedBuffer &buffer = getSharedBuffer(op.getThrough());
    return chunk % buffer.slots * buffer.slotBytes() + getAddress(op.getThrough());
  }

  /// The runs of a block lie in neighbouring lanes.
  Int findLargest(EncodeOp encode, Int own) {
    for (int distance = 1; distance < getBlockColumns(encode) / kRun; distance *= 2)
      own = own.max(e.shuffle(own, e.id(IdKind::Lane) ^ distance, false));
    return own;
  }

  /// Eight lanes that each read half a run then meet every bank once.
  Int addressOf(Int buffer, Point point, Offset offset) {
    const Int column = e(point[inner]) + offset[inner];
    const Int own = e(point[1 - inner]) * stride + (column ^ column / 32 % 2 * kSumsInVector);
    return buffer + own * 4 + offset[1 - inner] * stride * 4;
  }

  /// Registers cannot be indexed, so each chunk has a branch of its own.
  void writeSums(Int chunk, Int buffer) {
    const SumsLayout layout(op.getSums().getType());
    const Point own = layout.origin(e);
    e.branch(chunk, layout.teams.tile[axis] / height, [&](int index) {
      const int first = index * height;
      for (auto [position, value] : llvm::zip(layout.positions(), layout.unwrap(e, op.getSums())))
        if (const int row = position[axis] * layout.teams.span(axis) - first;
            row >= 0 && row < height)
          writePiece(buffer, layout.piece(own, position), along(axis, -first, 0), value);
    });
  }

  void writePiece(Int buffer, const Piece &piece, Offset shift, Value value) {
    const int length = piece.runLength(inner, kSumsInVector);
    for (int first = 0; first < piece.size(); first += length) {
      const Value run = e.slice(value, first, length);
      e.make<SharedStoreOp>(run, addressOf(buffer, piece.origin, piece.elements[first] + shift));
    }
  }

  Value readSums(Int buffer, const Piece &piece) {
    Point point = piece.origin;
    point[axis] = origin[axis];
    Values parts;
    for (int first = 0; first < piece.size(); first += kSumsInVector)
      parts.push_back(e.make<SharedLoadOp>(VectorType::get(kSumsInVector, e.getF32Type()),
                                           addressOf(buffer, point, piece.elements[first])));
    return e.join(parts);
  }

  /// Calls `visit` with an epilogue at each of the thread's runs, in the chunk from `first` on.
  void forEachRun(Int first, const Epilogue::SumsReader &readSums,
                  function_ref<void(Epilogue &)> visit) {
    Point point = origin;
    point[axis] = first + origin[axis];
    Epilogue epilogue(e, outputs);
    epilogue.findLargest = [&](EncodeOp encode, Int own) { return findLargest(encode, own); };
    for (const Offset turn : turns) {
      epilogue.moveTo(Piece::run(point, turn, inner, kRun), readSums);
      visit(epilogue);
    }
  }

  bool moves(Value input) const {
    auto line = input.getDefiningOp<SpreadOp>();
    return !line || int(line.getAxis()) == axis;
  }

  /// The inputs that change from chunk to chunk, or the others. A value that serves several
  /// elements is in the list once.
  Values fetch(Int first, bool moving) {
    SetVector<Value> values;
    uses[moving].clear();
    forEachRun(first, nullptr, [&](Epilogue &epilogue) {
      for (const Value input : outputs.inputs) {
        if (moves(input) != moving)
          continue;
        SmallVector<size_t> &places = uses[moving].emplace_back();
        for (const Value value : epilogue.fetch(input)) {
          values.insert(value);
          places.push_back(llvm::find(values, value) - values.begin());
        }
      }
    });
    return Values(values.getArrayRef());
  }

  void finish(Int first, Int buffer, ValueRange fixed, ValueRange moving) {
    std::array<size_t, 2> next = {};
    forEachRun(
        first, [&](const Piece &piece) { return readSums(buffer, piece); },
        [&](Epilogue &epilogue) {
          for (const Value input : outputs.inputs) {
            const bool kind = moves(input);
            epilogue.provide(input,
                             llvm::map_to_vector(uses[kind][next[kind]++], [&](size_t place) {
                               return (kind ? moving : fixed)[place];
                             }));
          }
          for (StoreOp store : outputs.stores) {
            const Value value = epilogue.evaluate(store.getValue());
            storePiece(e, store.getWindow(), epilogue.pieceOf(store.getValue()),
                       store.getWindow().vectorLength(), value);
          }
        });
  }

  const Outputs &outputs;
  /// Null if the stores take no notice of the sums.
  ExchangeOp op;
  Emitter e;
  /// Chunks follow each other along `axis`, and runs lie along `inner`.
  const int axis, inner;
  /// Of a chunk, along `axis`.
  const int height;
  const int threads;
  /// Of a line of the exchange, in sums.
  int stride = 0;
  Bool busy;
  /// The thread's runs in a chunk.
  Point origin;
  SmallVector<Offset> turns;
  /// For each run and input, in order, where its values lie in what `fetch` gave.
  std::array<SmallVector<SmallVector<size_t>>, 2> uses;
};

} // namespace

LogicalResult gg::tile::storeByExchange(const Outputs &outputs, RunsAttr runs) {
  StoreOp last = outputs.stores.back();
  Offset chunk = outputs.shape;
  chunk[runs.getAxis()] = runs.getChunk();
  const int inner = outputs.runDim, across = chunk[inner] / kRun, threads = countThreads(last);
  auto exchange = outputs.sums ? outputs.sums.getDefiningOp<ExchangeOp>() : ExchangeOp();
  if (outputs.sums && (!exchange || getSharedBuffer(exchange.getThrough()).contiguous != inner))
    return last.emitOpError("needs its sums from an exchange whose lines lie as its runs do");
  if (chunk[inner] % kRun != 0 || threads % across != 0 ||
      outputs.shape[runs.getAxis()] % runs.getChunk() != 0 ||
      (chunk[1 - inner] > threads / across && chunk[1 - inner] % (threads / across) != 0) ||
      (outputs.mixesColumns && runs.getAxis() != 0))
    return last.emitOpError("has chunks that its threads cannot share out in whole runs");
  Exchange(outputs, runs).run();
  return success();
}
