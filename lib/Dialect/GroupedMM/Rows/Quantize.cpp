//===- Quantize.cpp - Scales for blocks, and the codes within them --------===//

#include "RowKernel.h"
#include "gg/Dialect/Tile/Encode.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg::grouped_mm;
using gg::tile::BlockEncoder;

namespace {

/// The neighbours that a lane takes at once: the shortest block, and 16 bytes of FP8.
constexpr int kRun = 16;
/// The runs that a lane can keep in registers, between finding a scale and using it.
constexpr int kMostHeld = 4;

Int largestAmong(RowKernel &e, Int own, int threads) {
  return e.reduce(own, threads, [](Int a, Int b) { return a.max(b); });
}

/// The index of a stacked matrix, if `input` is a stack.
Values outerOf(TypedValue<RankedTensorType> input, Int matrix) {
  return input.getType().getRank() == 3 ? Values{matrix} : Values();
}

Term countMatrices(RowKernel &e, TypedValue<RankedTensorType> input) {
  return input.getType().getRank() == 3 ? Term(e.size(input, 0)) : Term(1);
}

/// Those of a matrix that `within`, which may be null, does not leave out.
Int countRows(RowKernel &e, TypedValue<RankedTensorType> input, Value within, Int matrix) {
  const Int rows = e.size(input, -2);
  if (!within)
    return rows;
  const Int entry = input.getType().getRank() == 3 ? matrix : e.size(within, 0) - 1;
  return e.loadInt(within, {{}, 0, entry, entry >= 0}).max(0).min(rows);
}

/// How a tile of whole blocks is dealt out to the threads of a warp, or of a block.
struct Shape {
  Shape(RowKernel &e, QuantizeOp op)
      : blockRows(int(op.getBlock()[0])), blockColumns(int(op.getBlock()[1])),
        turned(isColumnMajor(op.getInput())) {
    const int64_t length = op.getInput().getType().getShape().back();
    const bool known = !ShapedType::isDynamic(length);
    if (blockColumns == 0) {
      threads = known && length <= int64_t(kMostHeld) * kRun * e.lanes ? e.lanes : e.threads();
      across = sharing = threads;
      steps = known ? std::max<int64_t>(1, llvm::divideCeilSigned(length, across * kRun)) : 0;
    } else {
      constexpr int kWidestBlock = 128;
      threads = blockRows > 1 ? e.threads() : e.lanes;
      across = std::min(e.lanes, kWidestBlock / kRun);
      sharing = blockRows > 1 ? threads : std::min(across, blockColumns / kRun);
      columns = std::max(blockColumns, across * kRun);
      steps = int64_t(std::max(1, blockRows / down())) * (columns / (across * kRun));
    }
    layers = steps == 1 && e.lanes > 1 ? 2 : 1;
    if (turned && (steps == 1 || blockColumns == 0))
      layers = gg::kVectorBytes * 8 / int(op.getInput().getType().getElementTypeBitWidth());
  }

  int down() const { return threads / across; }
  int rows() const { return std::max(blockRows, layers * down()); }
  bool inNeighbouringRows() const { return columns == across * kRun && steps <= kMostHeld; }
  bool fitsRegisters() const {
    return steps > 0 && steps <= kMostHeld && (!turned || inNeighbouringRows());
  }

  const int blockRows, blockColumns;
  /// The input is column-major, so a thread's runs lie in neighbouring rows.
  const bool turned;
  /// The tile's threads, those of them that lie side by side, and those that share a block.
  int threads, across, sharing;
  /// The tile's width; 0 for the whole row.
  int columns = 0;
  /// A thread's runs in one block; 0 where only the launch tells.
  int64_t steps;
  /// A thread's blocks, one below the other. A second one keeps more loads in flight.
  int layers;
};

class Quantizer {
public:
  Quantizer(RowKernel &e, QuantizeOp op)
      : e(e), op(op), input(op.getInput()), shape(e, op), element(input.getType().getElementType()),
        encoder(e, element, op.getData().getType().getElementType(),
                op.getScale().getType().getElementType()),
        rows(e.size(input, -2)), columns(e.size(input, -1)),
        sound(op.getWithin() ? e.checkRows(op.getWithin(), input) : e.truth(true)) {}

  void run() {
    // Tiles also cover the padding of swizzled scales.
    const Int height = op.getSwizzled() ? e.size(op.getScale(), -3) * gg::kSwizzledRows : rows;
    const Int width = op.getSwizzled() ? paddedBlocks() * shape.blockColumns : columns;
    Term extents[] = {countMatrices(e, input), height.ceilDiv(shape.rows()),
                      shape.columns > 0 ? width.ceilDiv(shape.columns) : e(1)};
    // Tiles follow the input through memory, and a block takes neighbours.
    const int down = shape.turned ? 2 : 1;
    std::swap(extents[1], extents[down]);
    const Worker neighbours{e.byBlocks().index * e.warps + e.warp(), e.byWarps().count};
    e.share(extents, shape.threads > e.lanes ? e.byBlocks() : neighbours, [&](ArrayRef<Int> at) {
      outer = outerOf(input, at[0]);
      valid = countRows(e, input, op.getWithin(), at[0]);
      top = at[down] * shape.rows();
      left = at[3 - down] * shape.columns + thread() % shape.across * kRun;
      if (op.getFactor())
        encoder.inverseFactor =
            reciprocal(e, e.load(op.getFactor(), {{}, 0, at[0], e.truth(true)}));
      shape.fitsRegisters() ? readOnce() : readTwice();
    });
    const int64_t heldBits = shape.layers * (shape.fitsRegisters() ? shape.steps : 1) * kRun *
                             input.getType().getElementTypeBitWidth();
    constexpr int kRoomyBits = 32 * 32;
    e.finish(heldBits < kRoomyBits ? 4 : heldBits == kRoomyBits ? 3 : 2);
  }

private:
  using Scale = BlockEncoder::Scale;

  Int thread() { return shape.threads > e.lanes ? e.thread() : e.lane(); }
  Int paddedBlocks() { return e.size(op.getScale(), -2) * gg::kSwizzledBlocks; }

  Spot spot(int layer, Term step) {
    const int span = shape.across * kRun;
    Int row = e(top) + thread() / shape.across + layer * shape.down(), along = e(step);
    if (shape.turned && shape.inNeighbouringRows()) {
      row = e(top) + thread() / shape.across * (shape.layers * shape.steps) + layer + along;
      along = e(0);
    } else if (shape.turned && shape.blockColumns == 0) {
      row = e(top) + layer;
    } else if (shape.blockRows > 1) {
      row = row + along / (shape.columns / span) * shape.down();
      along = along % (shape.columns / span);
    }
    return {outer, row, e(left) + along * span, row < rows};
  }

  /// Each load takes one column of all the runs.
  Values readTurned(ArrayRef<Spot> spots) {
    const auto lines = llvm::map_to_vector(llvm::seq(kRun), [&](int step) {
      const Int column = e(spots[0].column) + step;
      return Spot{outer, column, spots[0].row, (column < columns) & (e(spots[0].row) < valid)};
    });
    const Values loaded = e.loadRuns(input, lines, int(spots.size()));
    return llvm::map_to_vector(llvm::seq(int(spots.size())), [&](int row) {
      const Value run =
          e.gather(llvm::map_to_vector(loaded, [&](Value line) { return std::pair(line, row); }));
      return !op.getWithin() ? run
                             : e.make<arith::SelectOp>(e(spots[row].row) < valid, run,
                                                       e.number(run.getType(), 0));
    });
  }

  Values read(ArrayRef<Spot> spots) {
    if (shape.turned)
      return readTurned(spots);
    SmallVector<Spot> wanted(spots);
    for (Spot &spot : wanted)
      spot.active = e(spot.row) < valid;
    return op->hasAttr(kDealtAttribute) ? readDealt(wanted) : e.loadRuns(input, wanted, kRun);
  }

  /// The values whose codes belong at each spot. They lie in the same block.
  Values readDealt(ArrayRef<Spot> spots) {
    constexpr int kWord = 4, kWords = kRun / kWord;
    SmallVector<Spot> words;
    for (const Spot &spot : spots) {
      const Int within = e(spot.column) % gg::kDealtDepth;
      for (int word = 0; word < kWords; ++word)
        words.push_back(spot.at(e(spot.column) - within + within / kWords + word * kRun));
    }
    const Values loaded = e.loadRuns(input, words, kWord);
    return llvm::map_to_vector(llvm::seq(spots.size()), [&](size_t run) {
      return e.join(ArrayRef(loaded).slice(run * kWords, kWords));
    });
  }

  void readOnce() {
    SmallVector<Spot> spots;
    for (int layer = 0; layer < shape.layers; ++layer)
      for (int step = 0; step < shape.steps; ++step)
        spots.push_back(spot(layer, step));
    const Values runs = read(spots);
    for (int layer = 0; layer < shape.layers; ++layer) {
      const size_t first = layer * shape.steps;
      const Scale scale =
          chooseScale(layer, largestOf(e, element, ArrayRef(runs).slice(first, shape.steps)));
      for (size_t index = first; index < first + shape.steps; ++index)
        storeCodes(spots[index], runs[index], scale);
    }
  }

  void readTwice() {
    const Int steps = shape.steps > 0 ? e(shape.steps) : columns.ceilDiv(shape.across * kRun);
    const auto layers = llvm::seq(shape.layers);
    auto spotsAt = [&](Int step) {
      return llvm::map_to_vector(layers, [&](int layer) { return spot(layer, step); });
    };
    const Values own =
        e.loop(0, steps, 1, Values(shape.layers, e(0)), [&](Int step, ValueRange sofar) {
          const Values runs = read(spotsAt(step));
          return llvm::map_to_vector(layers, [&](int layer) -> Value {
            return largestOf(e, element, runs[layer]).max(sofar[layer]);
          });
        });
    const auto scales =
        llvm::map_to_vector(layers, [&](int layer) { return chooseScale(layer, e(own[layer])); });
    e.loop(0, steps, 1, [&](Int step) {
      const auto spots = spotsAt(step);
      for (auto [at, run, scale] : llvm::zip(spots, read(spots), scales))
        storeCodes(at, run, scale);
    });
  }

  /// Also stores it.
  Scale chooseScale(int layer, Int own) {
    const Scale scale = encoder.chooseScale(largestAmong(e, own, shape.sharing), sound);
    storeScale(spot(layer, 0), scale.bits);
    return scale;
  }

  void storeScale(const Spot &first, Int bits) {
    const Int row = e(first.row);
    const Int block = shape.columns > 0 ? e(first.column) / shape.blockColumns : e(0);
    const Bool leads = (thread() % shape.sharing).is(0);
    const Bool real =
        (shape.columns > 0 ? e(first.column) < columns : e.truth(true)) & first.active;
    if (!op.getSwizzled())
      return e.store(op.getScale(), {outer, row / shape.blockRows, block, leads & real}, bits);
    Values tile = outer;
    tile.push_back(e(top) / gg::kSwizzledRows);
    const Int within = locateInSwizzledTile(row, block);
    e.store(op.getScale(),
            {tile, block / gg::kSwizzledBlocks, within, leads & (block < paddedBlocks())},
            e.select(real, bits, 0));
  }

  void storeCodes(const Spot &at, Value run, const Scale &scale) {
    e.storeRun(op.getData(), at, encoder.encode(run, scale));
  }

  RowKernel &e;
  QuantizeOp op;
  const TypedValue<RankedTensorType> input;
  const Shape shape;
  const Type element;
  BlockEncoder encoder;
  const Int rows, columns;
  const Bool sound;

  /// The current tile's matrix, the rows of that which are read, the tile's first row, and the
  /// thread's first column.
  Values outer;
  Value valid, top, left;
};

} // namespace

void gg::grouped_mm::buildKernel(RowKernel &e, QuantizeOp op) { Quantizer(e, op).run(); }

/// A warp takes a part, which is every P-th span of a row. It goes backwards, so that a quantize
/// finds the start in the cache.
void gg::grouped_mm::buildKernel(RowKernel &e, AmaxOp op) {
  const TypedValue<RankedTensorType> input = op.getInput();
  const int runs = e.lanes > 1 ? 64 / int(input.getType().getElementTypeBitWidth()) : 1;
  const int span = runs * e.lanes * kRun;
  const Int parts = e.size(op.getResult(), -1);
  e.share({countMatrices(e, input), parts}, e.byWarps(), [&](ArrayRef<Int> part) {
    const Term extents[] = {countRows(e, input, op.getWithin(), part[0]),
                            e.size(input, -1).ceilDiv(span)};
    const Values own =
        e.share(extents, {part[1], parts}, {e(0)}, [&](ArrayRef<Int> at, ValueRange sofar) {
          const Int row = e(extents[0]) - 1 - at[0];
          const Int first = (e(extents[1]) - 1 - at[1]) * span + e.lane() * kRun;
          SmallVector<Spot> spots;
          for (int run = 0; run < runs; ++run)
            spots.push_back(
                {outerOf(input, part[0]), row, first + run * e.lanes * kRun, e.truth(true)});
          return Values{
              largestOf(e, getElementTypeOrSelf(input), e.loadRuns(input, spots, kRun), true)
                  .max(sofar[0])};
        });
    const Value largest = e.toNumber(largestAmong(e, e(own[0]), e.lanes));
    e.store(op.getResult(), {{}, part[0], part[1], e.lane().is(0)},
            quotient(e, largest, op.getDivisor().convertToFloat(), tile::kLeastScale));
  });
  e.finish(4);
}
