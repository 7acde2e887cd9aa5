//===- Quantize.cpp - Scales for blocks, and the codes within them --------===//
//
// Magnitudes are compared as integers, so that NaN and infinity come out on top.
//
//===----------------------------------------------------------------------===//

#include "Encode.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <limits>

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// The neighbours that a lane takes at once: the shortest block, and 16 bytes of FP8.
constexpr int kRun = 16;
/// The runs that a lane can keep in registers, between finding a scale and using it.
constexpr int kMostHeld = 4;
constexpr int kInfinityBits = 0x7f800000;
constexpr float kLeastScale = std::numeric_limits<float>::min();

Value withoutSigns(RowKernel &e, Value run) {
  const unsigned bits = getElementTypeOrSelf(run).getIntOrFloatBitWidth();
  return e.make<arith::AndIOp>(run, e.number(run.getType(), double(llvm::maxIntN(bits))));
}

/// The f32 bits of the largest magnitude in some runs of `input`.
Int largestOf(RowKernel &e, Value input, ArrayRef<Value> runs, bool finiteOnly = false) {
  auto element = cast<FloatType>(getElementTypeOrSelf(input));
  const Type type = runs.front().getType();
  Value largest;
  for (const Value run : runs) {
    Value bits = withoutSigns(e, run);
    if (finiteOnly) {
      const APInt pattern = APFloat::getInf(element.getFloatSemantics()).bitcastToAPInt();
      const Value infinity = e.number(type, double(pattern.getZExtValue()));
      const Value finite = e.make<arith::CmpIOp>(arith::CmpIPredicate::ult, bits, infinity);
      bits = e.make<arith::SelectOp>(finite, bits, e.number(type, 0));
    }
    largest = largest ? e.make<arith::MaxUIOp>(largest, bits) : bits;
  }
  for (int half = kRun / 2; half > 0; half /= 2)
    largest = e.make<arith::MaxUIOp>(e.slice(largest, 0, half), e.slice(largest, half, half));
  // A GPU may give a NaN any sign when it widens one.
  const Value widened = e.make<vector::ExtractOp>(e.valuesOf(input, largest), 0);
  const Value bits = e.make<arith::AndIOp>(e.bitsAs(widened, e.getI32Type()), e.integer(INT32_MAX));
  return e(e.convert(bits, e.getIndexType()));
}

Int largestAmong(RowKernel &e, Int own, int threads) {
  return e.reduce(own, threads, [](Int a, Int b) { return a.max(b); });
}

/// `largest / divisor`, but no less than `least`.
Value quotient(RowKernel &e, Value largest, float divisor, float least) {
  const Value exact = e.createOrFold<arith::DivFOp>(largest, e.number(e.getF32Type(), divisor));
  return e.toNumber(e.toWord(exact).max(llvm::bit_cast<int32_t>(least)));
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
      : blockRows(int(op.getBlock()[0])), blockColumns(int(op.getBlock()[1])) {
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
  }

  int down() const { return threads / across; }
  int rows() const { return std::max(blockRows, layers * down()); }
  bool fitsRegisters() const { return steps > 0 && steps <= kMostHeld; }

  const int blockRows, blockColumns;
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
      : e(e), op(op), input(op.getInput()), shape(e, op),
        encoder(e, op.getData().getType().getElementType()),
        scaleType(op.getScale().getType().getElementType()), rows(e.size(input, -2)),
        columns(e.size(input, -1)),
        sound(op.getWithin() ? e.checkRows(op.getWithin(), input) : e.truth(true)) {}

  void run() {
    // Tiles also cover the padding of swizzled scales.
    const Int height = op.getSwizzled() ? e.size(op.getScale(), -3) * kSwizzledRows : rows;
    const Int width = op.getSwizzled() ? paddedBlocks() * shape.blockColumns : columns;
    const Term extents[] = {countMatrices(e, input), height.ceilDiv(shape.rows()),
                            shape.columns > 0 ? width.ceilDiv(shape.columns) : e(1)};
    e.share(extents, shape.threads > e.lanes ? e.byBlocks() : e.byWarps(), [&](ArrayRef<Int> at) {
      outer = outerOf(input, at[0]);
      valid = countRows(e, input, op.getWithin(), at[0]);
      top = at[1] * shape.rows();
      left = at[2] * shape.columns + thread() % shape.across * kRun;
      if (op.getFactor())
        inverseFactor = reciprocal(e.load(op.getFactor(), {{}, 0, at[0], e.truth(true)}));
      shape.fitsRegisters() ? readOnce() : readTwice();
    });
    const int64_t heldBits = (shape.fitsRegisters() ? shape.layers * shape.steps : 1) * kRun *
                             input.getType().getElementTypeBitWidth();
    constexpr int kRoomyBits = 32 * 32;
    e.finish(heldBits < kRoomyBits ? 4 : heldBits == kRoomyBits ? 3 : 2);
  }

private:
  /// What a block's elements are multiplied by, and whether all of them are finite.
  struct Scale {
    Value inverse, finite;
  };

  Int thread() { return shape.threads > e.lanes ? e.thread() : e.lane(); }
  Int paddedBlocks() { return e.size(op.getScale(), -2) * kSwizzledBlocks; }
  Value reciprocal(Value value) {
    return e.make<arith::DivFOp>(e.number(value.getType(), 1), value);
  }

  Spot spot(int layer, Term step) {
    const int span = shape.across * kRun;
    Int row = e(top) + thread() / shape.across + layer * shape.down(), along = e(step);
    if (shape.blockRows > 1) {
      row = row + along / (shape.columns / span) * shape.down();
      along = along % (shape.columns / span);
    }
    return {outer, row, e(left) + along * span, row < rows};
  }

  Values read(ArrayRef<Spot> spots) {
    SmallVector<Spot> wanted(spots);
    for (Spot &spot : wanted)
      spot.active = e(spot.row) < valid;
    return e.loadRuns(input, wanted, kRun);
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
          chooseScale(layer, largestOf(e, input, ArrayRef(runs).slice(first, shape.steps)));
      for (size_t index = first; index < first + shape.steps; ++index)
        storeCodes(spots[index], runs[index], scale);
    }
  }

  void readTwice() {
    const Int steps = shape.steps > 0 ? e(shape.steps) : columns.ceilDiv(shape.across * kRun);
    const Values own = e.loop(0, steps, 1, {e(0)}, [&](Int step, ValueRange sofar) -> Values {
      return {largestOf(e, input, read(spot(0, step))).max(sofar[0])};
    });
    const Scale scale = chooseScale(0, e(own[0]));
    e.loop(0, steps, 1, [&](Int step) {
      const Spot at = spot(0, step);
      storeCodes(at, read(at)[0], scale);
    });
  }

  /// Also stores it.
  Scale chooseScale(int layer, Int own) {
    const Int bits = largestAmong(e, own, shape.sharing);
    const Bool finite = (bits < kInfinityBits) & sound;
    Value largest = e.toNumber(bits);
    if (inverseFactor)
      largest = e.make<arith::MulFOp>(largest, inverseFactor);
    const auto [stored, inverse] = isa<Float8E8M0FNUType>(scaleType) ? powerOfTwo(largest)
                                   : scaleType.isF32()               ? exactly(largest)
                                                                     : nearest(largest);
    const APFloat nan = APFloat::getQNaN(cast<FloatType>(scaleType).getFloatSemantics());
    storeScale(spot(layer, 0),
               e.select(finite, stored, int64_t(nan.bitcastToAPInt().getZExtValue())));
    return {inverse, finite};
  }

  // Each of these three gives a scale's bits and its reciprocal.

  std::pair<Int, Value> exactly(Value largest) {
    const Value scale = quotient(e, largest, encoder.largest(), kLeastScale);
    return {e.toWord(scale), reciprocal(scale)};
  }

  /// Rounded up, so that nothing is clipped: a mantissa above the largest code's carries.
  std::pair<Int, Value> powerOfTwo(Value largest) {
    constexpr int kUnit = 1 << kF32MantissaBits;
    const auto limit = llvm::bit_cast<int32_t>(encoder.largest());
    const Int exponent =
        ((e.toWord(largest) + (kUnit - 1 - limit % kUnit)) / kUnit - (limit / kUnit - kF32Bias))
            .max(1);
    return {exponent, e.toNumber((e(2 * kF32Bias) - exponent) * kUnit)};
  }

  std::pair<Int, Value> nearest(Value largest) {
    Encoder narrow(e, scaleType);
    const Int wanted = e.toWord(quotient(e, largest, encoder.largest(), narrow.smallest()))
                           .min(llvm::bit_cast<int32_t>(narrow.largest()));
    const auto [scale, code] = narrow.round(e.splat(e.toNumber(wanted), 1));
    return {e(e.convert(e.make<vector::ExtractOp>(code, 0), e.getIndexType())),
            reciprocal(e.make<vector::ExtractOp>(scale, 0))};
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
    tile.push_back(e(top) / kSwizzledRows);
    const Int within = row % 32 * 16 + row % kSwizzledRows / 32 * 4 + block % kSwizzledBlocks;
    e.store(op.getScale(),
            {tile, block / kSwizzledBlocks, within, leads & (block < paddedBlocks())},
            e.select(real, bits, 0));
  }

  void storeCodes(const Spot &at, Value run, const Scale &scale) {
    Value values = e.valuesOf(input, withoutSigns(e, run));
    for (const Value factor : {inverseFactor, scale.inverse})
      if (factor)
        values = e.make<arith::MulFOp>(values, e.splat(factor, kRun));
    // Only a scale that was rounded down, or a factor that is too small, lets a value pass the
    // limit.
    Value words = encoder.encode(values, run, isa<Float8E4M3FNType>(scaleType) || inverseFactor);
    words = e.make<arith::SelectOp>(scale.finite, words, e.number(words.getType(), 0));
    const int64_t bytes = 4 * cast<VectorType>(words.getType()).getNumElements();
    e.storeRun(op.getData(), at, e.reinterpret(words, VectorType::get(bytes, e.getI8Type())));
  }

  RowKernel &e;
  QuantizeOp op;
  const TypedValue<RankedTensorType> input;
  const Shape shape;
  Encoder encoder;
  const Type scaleType;
  const Int rows, columns;
  const Bool sound;

  /// The current tile's matrix, the rows of that which are read, the tile's first row, and the
  /// thread's first column.
  Values outer;
  Value valid, top, left, inverseFactor;
};

} // namespace

void gg::grouped_mm::buildKernel(RowKernel &e, QuantizeOp op) { Quantizer(e, op).run(); }

/// A warp takes a part, which is every P-th span of a row.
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
          const Int first = at[1] * span + e.lane() * kRun;
          SmallVector<Spot> spots;
          for (int run = 0; run < runs; ++run)
            spots.push_back(
                {outerOf(input, part[0]), at[0], first + run * e.lanes * kRun, e.truth(true)});
          return Values{largestOf(e, input, e.loadRuns(input, spots, kRun), true).max(sofar[0])};
        });
    const Value largest = e.toNumber(largestAmong(e, e(own[0]), e.lanes));
    e.store(op.getResult(), {{}, part[0], part[1], e.lane().is(0)},
            quotient(e, largest, op.getDivisor().convertToFloat(), kLeastScale));
  });
  e.finish(4);
}
