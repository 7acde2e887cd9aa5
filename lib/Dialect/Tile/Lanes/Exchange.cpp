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
  Exchange(const Outputs &outputs, const Config &config, int axis, int address)
      : outputs(outputs), config(config), e(outputs.stores.back()), axis(axis),
        inner(outputs.runDim), address(address), busy(e.truth(true)) {
    Offset chunk = outputs.shape, stored = config.tile;
    chunk[axis] = stored[axis] = config.exchange;
    stride = stored[inner] + kExchangePadding;
    const int across = chunk[inner] / kRun, together = config.multiplyingThreads() / across;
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
    const bool alternates = config.exchangeBuffers() > 1;
    const Values fixed = fetch(e(0), false), initial = fetch(e(0), true);
    if (alternates) // Slower warps may still read the last tile's buffers.
      barrier();
    e.loop(0, rows, config.exchange, initial, [&](Int first, ValueRange moving) {
      const Int chunk = first / config.exchange;
      const Int buffer = chunk % config.exchangeBuffers() *
                             (config.exchangeBytes(axis) / config.exchangeBuffers()) +
                         address;
      // The next chunk's inputs are on their way while this one is finished.
      const Values next =
          fetch((first + config.exchange).min(outputs.shape[axis] - config.exchange), true);
      if (!alternates)
        barrier();
      if (outputs.sums)
        writeSums(chunk, buffer);
      barrier();
      e.when(busy, [&] { finish(first, buffer, fixed, moving); });
      return next;
    });
  }

private:
  void barrier() { e.make<BarrierOp>(Value()); }

  /// Eight lanes that each read half a run then meet every bank once.
  Int addressOf(Int buffer, Point point, Offset offset) {
    const Int column = e(point[inner]) + offset[inner];
    const Int own = e(point[1 - inner]) * stride + (column ^ column / 32 % 2 * kSumsInVector);
    return buffer + own * 4 + offset[1 - inner] * stride * 4;
  }

  /// Registers cannot be indexed, so each chunk has a branch of its own.
  void writeSums(Int chunk, Int buffer) {
    const SumsLayout layout(config, outputs.sums.getType());
    const Point own = layout.origin(e);
    e.branch(chunk, config.tile[axis] / config.exchange, [&](int index) {
      const int first = index * config.exchange;
      for (auto [position, value] : llvm::zip(layout.positions(), layout.unwrap(e, outputs.sums)))
        if (const int row = position[axis] * config.span(axis) - first;
            row >= 0 && row < config.exchange)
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
  const Config &config;
  Emitter e;
  /// Chunks follow each other along `axis`, and runs lie along `inner`.
  const int axis, inner;
  const int address;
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

void gg::tile::storeByExchange(const Outputs &outputs, const Config &config, int axis,
                               int address) {
  Exchange(outputs, config, axis, address).run();
}
