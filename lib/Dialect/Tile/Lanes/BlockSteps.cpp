//===- BlockSteps.cpp - A K step in products of blocks of bf16 ------------===//
//
// `tile.block_mma` takes words of two k, which lie along the rows of its A and the columns of its
// B. The streamed operand is whichever of the two it can be without being transposed.
//
// The instruction takes subnormal operands and sums for zero. So the least magnitude of each line
// is noted, and a sum that may have lost something is made again from multiply-adds. That depends
// on its own two lines alone.
//
//===----------------------------------------------------------------------===//

#include "Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg::tile;
using arith::CmpIPredicate;
using gg::kBlockSide;

namespace {

/// Orders the bf16 by magnitude, but puts zero last. This is that of a power of two.
constexpr int rankOf(int exponent) { return ((127 + exponent) << 8) - 1; }
constexpr int kLastRank = 0xffff, kNormalRank = rankOf(-126);
/// Products of larger operands are so far from subnormal that flushing is as good as rounding.
constexpr int kSafeRank = rankOf(-51);
/// So is a larger sum, whatever its terms were.
constexpr double kSafeSum = 0x1p-90;
constexpr int kUpperHalf = -0x10000;

/// Its values have more digits than a bf16.
bool hasWideScales(const Operand &operand) {
  auto view = operand.window.buffer.getDefiningOp<ScaledOp>();
  return view && view.getScale() && getElementTypeOrSelf(view.getScale()).isF32();
}

int sideOf(const Operand &operand) {
  return operand.lines % (2 * kBlockSide) == 0 ? 2 * kBlockSide : kBlockSide;
}

/// Lines of an operand, ready for the instruction.
struct Packed {
  Panel words;
  /// One row, with the least rank in each line.
  Panel ranks;
  /// The least of those.
  Value least;
  int side;
};

class BlockStep {
public:
  BlockStep(Emitter &e, const Step &step, const Panel &sums, Scratch &scratch)
      : e(e), step(step), sums(sums), scratch(scratch), i16(e.getI16Type()), i32(e.getI32Type()),
        f32(e.getF32Type()), splits(hasWideScales(step.held) || hasWideScales(step.streamed())),
        perWord(splits ? 1 : 2), depth(roundUp(step.countDepth(e), kBlockSide * perWord)),
        words(depth / perWord), product(scratch.allocate(f32, 2 * kBlockSide, 2 * kBlockSide)) {}

  void run() {
    const bool streamsA = step.streamed().alongK();
    const Int heldLines = roundUp(step.held.countLines(e), sideOf(step.held));
    const Packed held = prepare(step.held, !streamsA, e(0), heldLines, step.held.lines);
    step.forEachPart(e, [&](const Operand &part, Int shift) {
      const int side = sideOf(part);
      const Int lines = roundUp(part.countLines(e), side);
      if (streamsA)
        return e.loop(0, lines, side, [&](Int first) {
          const Packed strip = prepare(part, true, first, e(side), side);
          e.loop(0, heldLines, held.side,
                 [&](Int line) { multiply(strip, e(0), held, line, {shift + first, line}); });
        });
      const Packed all = prepare(part, false, e(0), lines, part.lines);
      e.loop(0, lines, side, [&](Int first) {
        e.loop(0, heldLines, held.side,
               [&](Int line) { multiply(held, line, all, first, {line, shift + first}); });
      });
    });
  }

private:
  template <typename Op>
  Value with(Value bits, int number) {
    return e.make<Op>(bits, e.number(bits.getType(), number));
  }
  Value below(Value ranks, int rank) {
    return e.make<arith::CmpIOp>(CmpIPredicate::ult, ranks,
                                 e.number(ranks.getType(), int16_t(rank)));
  }
  Value lastRanks() { return e.number(VectorType::get(2 * kBlockSide, i16), int16_t(kLastRank)); }
  Value lesser(Value one, Value other) { return e.make<arith::MinUIOp>(one, other); }
  Value leastOf(Value ranks) {
    return e.make<vector::ReductionOp>(vector::CombiningKind::MINUI, ranks);
  }

  Value makeWords(Value upper, Value lower) {
    const Value high = with<arith::AndIOp>(e.bitsAs(upper, i32), kUpperHalf);
    return e.make<arith::OrIOp>(high, with<arith::ShRUIOp>(e.bitsAs(lower, i32), 16));
  }

  /// A value with more digits fills a word, as the sum of two bf16, and meets its partner twice.
  /// The first is just below the value, so that the second is no zero that spoils an infinity.
  Value split(Value values) {
    const Value bits = e.bitsAs(values, i32);
    const Value one = with<arith::MinUIOp>(with<arith::AndIOp>(bits, INT32_MAX), 1);
    const Value first =
        e.bitsAs(with<arith::AndIOp>(e.make<arith::SubIOp>(bits, one), kUpperHalf), f32);
    return makeWords(first, e.make<arith::SubFOp>(values, first));
  }

  /// Codes with scales of 8 bits are exact in bf16.
  Value encode(const Operand &operand, Value values) {
    if (splits)
      return hasWideScales(operand) ? split(values) : makeWords(values, values);
    if (getElementTypeOrSelf(values).isBF16())
      return e.bitsAs(values, i16);
    return e.make<arith::TruncIOp>(cast<VectorType>(values.getType()).clone(i16),
                                   with<arith::ShRUIOp>(e.bitsAs(values, i32), 16));
  }

  /// Packs `count` lines, of `most`, as A or as B.
  Packed prepare(const Operand &operand, bool asA, Int first, Int count, int most) {
    const bool alongK = operand.alongK();
    const int lanes = kBlockSide * perWord, deepest = int(llvm::alignTo(operand.depth, lanes));
    Packing packing =
        alongK ? Packing{first, count, depth, lanes} : Packing{0, depth, count, lanes};
    packing.ahead = alongK && asA ? sideOf(operand) : 8;
    packing.element = splits || operand.window.bits() < 16 ? f32 : e.getBF16Type();
    packing.encode = [&](Value values) { return encode(operand, values); };
    Panel panel =
        scratch.allocate(splits ? i32 : i16, alongK ? most : deepest, alongK ? deepest : most);
    pack(e, operand, panel, packing);
    if (!alongK && !splits)
      panel = pairRows(panel, scratch.allocate(i32, deepest / 2, most), count);
    if (alongK != asA) {
      const int longest = deepest / perWord;
      const Panel turned = scratch.allocate(i32, asA ? most : longest, asA ? longest : most);
      turn(e, panel, turned, asA ? words : count, asA ? count : words);
      panel = turned;
    }
    Packed packed = {panel.as(i32), scratch.allocate(i16, 1, most), {}, sideOf(operand)};
    packed.least = asA ? rankRows(packed, count) : rankColumns(packed, count);
    return packed;
  }

  Panel pairRows(const Panel &from, const Panel &to, Int columns) {
    e.loop(0, words, 1, [&](Int row) {
      e.loop(0, columns, kBlockSide, [&](Int column) {
        const Value even = from.read(e, row * 2, column, kBlockSide);
        to.write(e, row, column,
                 e.make<vector::InterleaveOp>(even, from.read(e, row * 2 + 1, column, kBlockSide)));
      });
    });
    return to;
  }

  /// Lowers each of `least` to the rank of half a word.
  Value rank(const Panel &panel, Int row, Int column, Value least) {
    const Value halves = e.reinterpret(panel.read(e, row, column, kBlockSide), least.getType());
    return lesser(with<arith::SubIOp>(with<arith::ShLIOp>(halves, 1), 1), least);
  }

  Value rankRows(const Packed &a, Int rows) {
    return e.loop(0, rows, 1, {e.number(i16, -1)}, [&](Int row, ValueRange all) -> Values {
      const Value own =
          leastOf(e.loop(0, words, kBlockSide, {lastRanks()}, [&](Int word, ValueRange least) {
            return Values{rank(a.words, row, word, least[0])};
          })[0]);
      a.ranks.write(e, 0, row, e.splat(own, 1));
      return {lesser(own, all[0])};
    })[0];
  }

  Value rankColumns(const Packed &b, Int columns) {
    return e.loop(
        0, columns, kBlockSide, {e.number(i16, -1)}, [&](Int column, ValueRange all) -> Values {
          const Value halves = e.loop(0, words, 1, {lastRanks()}, [&](Int word, ValueRange least) {
            return Values{rank(b.words, word, column, least[0])};
          })[0];
          const auto both = e.make<vector::DeinterleaveOp>(halves);
          const Value own = lesser(both->getResult(0), both->getResult(1));
          b.ranks.write(e, 0, column, own);
          return {lesser(leastOf(own), all[0])};
        })[0];
  }

  /// Adds the product of a block of each to the sums at `place`.
  void multiply(const Packed &a, Int row, const Packed &b, Int column, Point place) {
    const Int left = a.words.addressOf(e, row, 0), right = b.words.addressOf(e, 0, column);
    e.make<BlockMmaOp>(left, right, words, product.addressOf(e, 0, 0), a.side, b.side,
                       ArrayRef<int32_t>{a.words.pitch, b.words.pitch, product.pitch});
    e.when(below(lesser(a.least, b.least), kSafeRank), [&] {
      e.loop(0, a.side, 1, [&](Int own) {
        e.loop(0, b.side, kBlockSide,
               [&](Int across) { mend(a, row + own, b, column + across, {own, across}); });
      });
    });
    e.loop(0, a.side, 1, [&](Int own) {
      for (int across = 0; across < b.side; across += kBlockSide) {
        const Int down = own + place[0], along = e(place[1]) + across;
        const Value before = sums.read(e, down, along, kBlockSide);
        sums.write(e, down, along,
                   e.make<arith::AddFOp>(before, product.read(e, own, across, kBlockSide)));
      }
    });
  }

  /// Makes those of sixteen sums again that need it.
  void mend(const Packed &a, Int row, const Packed &b, Int column, Point place) {
    auto repeat = [&](Value one) { return e.splat(e.make<vector::ExtractOp>(one, 0), kBlockSide); };
    const Value own = repeat(a.ranks.read(e, 0, row, 1));
    const Value least = lesser(own, b.ranks.read(e, 0, column, kBlockSide));
    const Value made = product.read(e, place[0], place[1], kBlockSide);
    const Value small =
        e.make<arith::CmpFOp>(arith::CmpFPredicate::OLT,
                              e.bitsAs(with<arith::AndIOp>(e.bitsAs(made, i32), INT32_MAX), f32),
                              e.number(made.getType(), kSafeSum));
    const Value unsafe = e.make<arith::AndIOp>(small, below(least, kSafeRank));
    const Value needed = e.make<arith::OrIOp>(unsafe, below(least, kNormalRank));
    e.when(e.make<vector::ReductionOp>(vector::CombiningKind::OR, needed), [&] {
      const Value zeros = e.number(made.getType(), 0);
      const Values halves = e.loop(0, words, 1, {zeros, zeros}, [&](Int word, ValueRange partial) {
        const Value left = repeat(a.words.read(e, row, word, 1));
        return multiplyWords(left, b.words.read(e, word, column, kBlockSide), partial);
      });
      const Value exact = e.make<arith::AddFOp>(halves[0], halves[1]);
      product.write(e, place[0], place[1], e.make<arith::SelectOp>(needed, exact, made));
    });
  }

  Values multiplyWords(Value left, Value right, ValueRange partial) {
    auto valuesOf = [&](Value pairs, bool upper) {
      return e.bitsAs(
          upper ? with<arith::AndIOp>(pairs, kUpperHalf) : with<arith::ShLIOp>(pairs, 16), f32);
    };
    return llvm::map_to_vector(llvm::seq(2), [&](int upper) -> Value {
      const Value factor = valuesOf(left, upper);
      return e.make<vector::FMAOp>(factor, valuesOf(right, upper), partial[upper]);
    });
  }

  Emitter &e;
  const Step &step;
  const Panel &sums;
  Scratch &scratch;
  const Type i16, i32, f32;
  /// A word holds one k instead of two; see `split`.
  const bool splits;
  const int perWord;
  /// Of a line, in k and in words. Both are padded to whole instructions.
  const Int depth, words;
  const Panel product;
};

} // namespace

bool gg::tile::takesBlocks(const Step &step) {
  const Operand &streamed = step.streamed();
  return step.config.vectors->blockProducts &&
         getElementTypeOrSelf(streamed.window.buffer).isBF16() &&
         getElementTypeOrSelf(step.held.window.buffer).isBF16() &&
         !(hasWideScales(step.held) && hasWideScales(streamed)) &&
         (step.parts.size() == 1 || streamed.lines % kBlockSide == 0);
}

void gg::tile::multiplyInBlocks(Emitter &e, const Step &step, const Panel &sums, Scratch &scratch) {
  BlockStep(e, step, sums, scratch).run();
}
