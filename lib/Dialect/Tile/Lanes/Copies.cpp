//===- Copies.cpp - From global to shared memory, by a block's threads ----===//

#include "Distribute.h"
#include "Scales.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// OCP's e4m3 as FNUZ's, at half the value: -0 becomes 0, and both NaNs the one that FNUZ has.
Value recode(Emitter &e, Value bytes) {
  const auto type =
      VectorType::get(cast<VectorType>(bytes.getType()).getNumElements() / 4, e.getI32Type());
  auto each = [&](int byte) { return e.number(type, int32_t(byte * 0x01010101U)); };
  auto both = [&](Value a, Value b) -> Value { return e.make<arith::AndIOp>(a, b); };
  auto topBitOf = [&](Value size, int added) {
    return both(e.make<arith::AddIOp>(size, each(added)), each(0x80));
  };
  const Value words = e.reinterpret(bytes, type), size = both(words, each(0x7f));
  const Value nan = topBitOf(size, 1), sign = both(topBitOf(size, 0x7f), words);
  // A NaN's size is 0x7f, so one more leaves the top bit alone.
  const Value bumped = e.make<arith::AddIOp>(size, e.make<arith::ShRUIOp>(nan, e.number(type, 7)));
  return e.reinterpret(e.make<arith::OrIOp>(bumped, sign), bytes.getType());
}

/// Half of TF32's last digit, so that cutting off the further ones rounds to the nearest.
Value addHalfDigit(Emitter &e, Value values) {
  auto type = cast<VectorType>(values.getType()), words = type.clone(e.getI32Type());
  const Value power = e.make<arith::AndIOp>(e.reinterpret(values, words), e.number(words, -0x1p23));
  return e.make<vector::FMAOp>(e.reinterpret(power, type), e.number(type, 0x1p-11), values);
}

/// A tile that the block's threads copy, 16 bytes of shared memory each at a time.
class LaneCopy {
public:
  template <typename Op>
  LaneCopy(Emitter &e, Op op)
      : e(e), window(op.getWindow()), layout(SharedLayout::of(op.getStages())),
        element(getSharedBuffer(op.getStages()).element),
        shape{int(op.getShape()[0]), int(op.getShape()[1])},
        direct(isa<CopyOp>(*op) &&
               op->template getParentOfType<KernelOp>().getTarget().directLoads),
        covered{layout.shape[0], countCoveredColumns()}, shift{0, int(op.getShift())},
        inner(window.contiguous()), length(kVectorBytes * 8 / layout.bits),
        depth(inner == layout.contiguous ? 1 : 4), threads(countThreads(op)),
        thread(e.id(IdKind::Thread)),
        aligned(covered[inner] < length ? e.truth(false)
                                        : hasWholeRuns(e, window, length, covered[inner])),
        busy(e.truth(true)), truncated(op.getTf32()) {
    const Steps steps = findSteps();
    const size_t threadBits = std::min<size_t>(llvm::Log2_32(threads), steps.size());
    origin = placeOf(e, thread, ArrayRef(steps).take_front(threadBits));
    if (direct)
      warpOrigin = placeOf(e, e.id(IdKind::Warp),
                           ArrayRef(steps).take_front(threadBits).drop_front(kDirectLaneBits));
    // Through registers, spare threads repeat the work of others: a branch would cut the K step.
    if (1 << threadBits < threads && isa<CopyOp>(*op))
      busy = thread < 1 << threadBits;
    for (int turn = 0; turn < 1 << (steps.size() - threadBits); ++turn)
      if (const Offset at = placeOf(turn, ArrayRef(steps).drop_front(threadBits));
          at[0] < shape[0] && at[1] < shape[1])
        turns.push_back(at);
  }

  void copyAsynchronously(Value slot) {
    write(slot, [&](size_t turn, function_ref<Int(Offset)> addressOf) {
      const Offset at = turns[turn];
      const Address from = locate(e, window, direct ? unswizzle(at) : origin, at);
      e.make<AsyncCopyOp>(from.buffer, from.indices, from.own[0], from.own[1], from.active,
                          direct ? startOfWarp(slot, at) : addressOf(at));
    });
  }

  /// `depth` pieces for each turn.
  SmallVector<Fetched> fetch() {
    SmallVector<Fetched> pieces;
    for (const Offset turn : turns)
      for (int index = 0; index < depth; ++index)
        pieces.push_back(
            fetchPiece(e, window, Piece::run(origin, turn + along(inner, 0, index), inner, length),
                       length, aligned));
    return pieces;
  }

  void put(ArrayRef<Fetched> pieces, Value slot) {
    write(slot, [&](size_t turn, function_ref<Int(Offset)> addressOf) {
      const Values rows = llvm::map_to_vector(pieces.slice(turn * depth, depth),
                                              [&](const Fetched &piece) { return finish(piece); });
      if (depth == 1) {
        e.make<SharedStoreOp>(rows[0], addressOf(turns[turn]));
        return;
      }
      for (int index = 0; index < length; ++index) {
        const Value turned =
            e.gather(llvm::map_to_vector(rows, [&](Value row) { return std::pair(row, index); }));
        e.make<SharedStoreOp>(turned, addressOf(turns[turn] + along(inner, index, 0)));
      }
    });
  }

private:
  static constexpr int kDirectLaneBits = 6;

  /// A warp that loads directly fills its 1024 bytes, even of a narrow tile.
  int countCoveredColumns() const {
    const int least = !direct ? 1
                      : layout.contiguous == 1
                          ? layout.panelColumns()
                          : (kVectorBytes << kDirectLaneBits) / layout.rowBytes();
    return std::max(least, int(llvm::PowerOf2Ceil(shape[1])));
  }

  /// Lanes cannot choose where their bytes land, so each reads those that belong there. The swizzle
  /// is its own inverse.
  Point unswizzle(Offset turn) const {
    const int swapped = layout.offsetOf(turn + shift) % layout.rowBytes();
    const Int bytes = (layout.offsetOf(e, origin) % layout.rowBytes()) ^ swapped;
    Point point = origin;
    point[inner] = e(origin[inner]) / layout.panelColumns() * layout.panelColumns() +
                   bytes / kVectorBytes * length;
    return point;
  }

  Int startOfWarp(Value slot, Offset turn) const {
    return layout.slotAddress(e, slot) +
           layout.offsetOf(e, warpOrigin) / kSwizzleBytes * kSwizzleBytes +
           layout.offsetOf(turn + shift) / kSwizzleBytes * kSwizzleBytes;
  }

  Value finish(const Fetched &piece) {
    const Value values = piece.finish(e, window, element);
    if (truncated && !piece.scales.empty() &&
        getElementTypeOrSelf(piece.scales[0]).getIntOrFloatBitWidth() > 8)
      return addHalfDigit(e, values);
    const bool recoded = layout.bits == 8 && element != window.buffer.getType().getElementType();
    return recoded ? recode(e, values) : values;
  }

  /// Neighbouring threads read neighbouring bytes. Where they turn the tile, four do so and the
  /// next four take other rows, so that their writes reach different banks.
  Steps findSteps() const {
    if (direct) { // In the order of the slot's bytes.
      Steps steps = doubling(inner, length, layout.panelColumns());
      steps.append(doubling(1 - inner, 1, covered[1 - inner]));
      steps.append(doubling(inner, layout.panelColumns(), covered[inner]));
      return steps;
    }
    Steps steps = doubling(inner, length, covered[inner]);
    const Steps rows = doubling(1 - inner, depth, covered[1 - inner]);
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
        writeTurn(turn, [&](Offset at) { return layout.addressOf(base, own, at + shift); });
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
      const Point at = along(dim, column, row);
      const Value value =
          finish(fetchPiece(e, window, Piece::run(at, {0, 0}, dim, length), window.vectorLength()));
      e.make<SharedStoreOp>(value, base + layout.offsetOf(e, {at[0], e(at[1]) + shift[1]}));
    });
  }

  Emitter &e;
  const Window window;
  const SharedLayout layout;
  const Type element;
  const Offset shape;
  const bool direct;
  /// What the threads may cover of the slot, and where in the slot that starts.
  const Offset covered, shift;
  /// A thread takes `depth` rows of `length` elements along `inner` in each turn.
  const int inner, length, depth;
  const int threads;
  const Int thread;
  const Bool aligned;
  Bool busy;
  const bool truncated;
  Point origin, warpOrigin;
  SmallVector<Offset> turns;
};

template <typename Copy>
void fetchAndPut(Emitter &e, Copy copy, PutOp put) {
  const auto fetched = copy.fetch();
  e.setInsertionPoint(put);
  copy.put(fetched, put.getSlot());
}

} // namespace

void gg::tile::copyAsynchronously(CopyOp op) {
  Emitter e(op);
  LaneCopy(e, op).copyAsynchronously(op.getSlot());
}

void gg::tile::copyThroughRegisters(FetchOp fetch, PutOp put) {
  Emitter e(fetch);
  if (fetch.getScales())
    fetchAndPut(e, ScaleCopy(e, fetch, e.id(IdKind::Thread), countThreads(fetch)), put);
  else
    fetchAndPut(e, LaneCopy(e, fetch), put);
}
