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

#include <numeric>

using namespace mlir;
using namespace gg::tile;
using arith::CmpIPredicate;
using gg::kBlockSide;

namespace {

/// Orders the bf16 by magnitude, but puts zero last. This is that of a power of two.
constexpr int rankOf(int exponent) { return ((127 + exponent) << 8) - 1; }
constexpr int kNormalRank = rankOf(-126);
/// Products of larger operands are so far from subnormal that flushing is as good as rounding.
constexpr int kSafeRank = rankOf(-51);
/// So is a larger sum, whatever its terms were.
constexpr double kSafeSum = 0x1p-90;
constexpr int kUpperHalf = -0x10000;

/// The k of one instruction.
constexpr int kDepth = 2 * kBlockSide;

/// Of its scales; null if it has none.
Type scaleTypeOf(const Operand &operand) {
  auto view = operand.window.buffer.getDefiningOp<ScaledOp>();
  return view && view.getScale() ? getElementTypeOrSelf(view.getScale()) : Type();
}

/// Codes times scales of 8 bits are exact in bf16. Wider scales wait for the sums.
bool hasWideScales(const Operand &operand) {
  return scaleTypeOf(operand) && scaleTypeOf(operand).getIntOrFloatBitWidth() > 8;
}

/// The k that are summed before they are scaled.
int findChunk(const Step &step) {
  int64_t chunk = 0;
  for (const Operand &operand : {step.held, step.streamed()})
    if (hasWideScales(operand))
      chunk = std::gcd(
          chunk, operand.window.buffer.getDefiningOp<ScaledOp>().getBlock()[1 - operand.axis]);
  return int(chunk);
}

bool mayBeTiny(const Operand &operand) {
  return operand.window.bits() > 8 || isa_and_present<Float8E8M0FNUType>(scaleTypeOf(operand));
}

int sideOf(const Operand &operand) {
  return operand.lines % (2 * kBlockSide) == 0 ? 2 * kBlockSide : kBlockSide;
}

/// Lines of an operand, ready for the instruction.
struct Packed {
  Panel words;
  int side = 0;
  /// One row, with the least rank in each line, and the least of those.
  std::optional<Panel> ranks = {};
  Value least = {};
  /// A row for each chunk, with the scale of each line.
  std::optional<Panel> scales = {};
};

/// A block's first line in an operand.
struct Lines {
  const Packed &packed;
  Int first;
};

class BlockStep {
public:
  BlockStep(Emitter &e, const Step &step, const Panel &sums, Scratch &scratch)
      : e(e), step(step), sums(sums), scratch(scratch), i16(e.getI16Type()), i32(e.getI32Type()),
        f32(e.getF32Type()), chunk(findChunk(step)), depth(roundUp(step.countDepth(e), kDepth)),
        words(depth / 2), product(scratch.allocate(f32, 2 * kBlockSide, 2 * kBlockSide)) {}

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
                 [&](Int line) { multiply({strip, e(0)}, {held, line}, {shift + first, line}); });
        });
      const Packed all = prepare(part, false, e(0), lines, part.lines);
      e.loop(0, lines, side, [&](Int first) {
        e.loop(0, heldLines, held.side,
               [&](Int line) { multiply({held, line}, {all, first}, {line, shift + first}); });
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
  Value lastRanks() { return e.number(VectorType::get(2 * kBlockSide, i16), -1); }
  Value lesser(Value one, Value other) { return e.make<arith::MinUIOp>(one, other); }
  Value leastOf(Value ranks) {
    return e.make<vector::ReductionOp>(vector::CombiningKind::MINUI, ranks);
  }

  /// The bits of values that are exact in bf16.
  Value encode(Value values) {
    const int64_t length = cast<VectorType>(values.getType()).getNumElements();
    if (getElementTypeOrSelf(values).isBF16())
      return e.bitsAs(values, i16);
    return e.make<vector::DeinterleaveOp>(e.reinterpret(values, VectorType::get(2 * length, i16)))
        .getRes2();
  }

  /// Packs `count` lines, of `most`, as A or as B.
  Packed prepare(Operand operand, bool asA, Int first, Int count, int most) {
    const bool alongK = operand.alongK();
    const int deepest = int(llvm::alignTo(operand.depth, kDepth));
    operand.scaled = !hasWideScales(operand);
    Packing packing =
        alongK ? Packing{first, count, depth, kDepth} : Packing{0, depth, count, kDepth};
    packing.ahead = alongK && asA ? sideOf(operand) : 8;
    packing.element = operand.window.bits() < 16 ? f32 : e.getBF16Type();
    packing.encode = [&](Value values) { return encode(values); };
    Panel panel = scratch.allocate(i16, alongK ? most : deepest, alongK ? deepest : most);
    pack(e, operand, panel, packing);
    if (!alongK)
      panel = pairRows(panel, scratch.allocate(i32, deepest / 2, most), count);
    if (alongK != asA) {
      const Panel turned =
          scratch.allocate(i32, asA ? most : deepest / 2, asA ? deepest / 2 : most);
      turn(e, panel, turned, asA ? words : count, asA ? count : words);
      panel = turned;
    }
    Packed packed = {panel.as(i32), sideOf(operand)};
    packed.least = e.number(i16, -1);
    if (mayBeTiny(operand)) {
      packed.ranks = scratch.allocate(i16, 1, most);
      packed.least = asA ? rankRows(packed.words, count, *packed.ranks)
                         : rankColumns(packed.words, count, *packed.ranks);
    }
    if (!operand.scaled)
      packed.scales =
          packScales(operand, first, count, scratch.allocate(f32, deepest / chunk, most));
    return packed;
  }

  Panel packScales(const Operand &operand, Int first, Int count, const Panel &to) {
    e.loop(0, depth.ceilDiv(chunk), 1, [&](Int index) {
      e.loop(0, count, 1, [&](Int line) {
        const Point at = along<Value>(operand.axis, first + line, index * chunk);
        const Value scale = locateScale(e, operand.window, at, {0, 0}).load(e, 1);
        to.write(e, index, line, decode(e, scale, scaleTypeOf(operand)));
      });
    });
    return to;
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

  Value rankRows(const Panel &a, Int rows, const Panel &ranks) {
    return e.loop(0, rows, 1, {e.number(i16, -1)}, [&](Int row, ValueRange all) -> Values {
      const Value own =
          leastOf(e.loop(0, words, kBlockSide, {lastRanks()}, [&](Int word, ValueRange least) {
            return Values{rank(a, row, word, least[0])};
          })[0]);
      ranks.write(e, 0, row, e.splat(own, 1));
      return {lesser(own, all[0])};
    })[0];
  }

  Value rankColumns(const Panel &b, Int columns, const Panel &ranks) {
    return e.loop(
        0, columns, kBlockSide, {e.number(i16, -1)}, [&](Int column, ValueRange all) -> Values {
          const Value halves = e.loop(0, words, 1, {lastRanks()}, [&](Int word, ValueRange least) {
            return Values{rank(b, word, column, least[0])};
          })[0];
          const auto both = e.make<vector::DeinterleaveOp>(halves);
          const Value own = lesser(both->getResult(0), both->getResult(1));
          ranks.write(e, 0, column, own);
          return {lesser(leastOf(own), all[0])};
        })[0];
  }

  Value repeat(Value one) { return e.splat(e.make<vector::ExtractOp>(one, 0), kBlockSide); }

  /// Adds the product of a block of each to the sums at `place`.
  void multiply(const Lines &a, const Lines &b, Point place) {
    if (chunk == 0)
      return multiplyChunk(a, b, e(0), words, place);
    e.loop(0, words, chunk / 2,
           [&](Int start) { multiplyChunk(a, b, start, (start + chunk / 2).min(words), place); });
  }

  void multiplyChunk(const Lines &a, const Lines &b, Int start, Int end, Point place) {
    const Packed &left = a.packed, &right = b.packed;
    const Int rows = left.words.addressOf(e, a.first, start),
              columns = right.words.addressOf(e, start, b.first);
    const Int count = end - start;
    e.make<BlockMmaOp>(rows, columns, count, product.addressOf(e, 0, 0), left.side, right.side,
                       ArrayRef<int32_t>{left.words.pitch, right.words.pitch, product.pitch});
    if (left.ranks || right.ranks)
      e.when(below(lesser(left.least, right.least), kSafeRank), [&] {
        e.loop(0, left.side, 1, [&](Int own) {
          e.loop(0, right.side, kBlockSide, [&](Int across) {
            mend({left, a.first + own}, {right, b.first + across}, start, end, {own, across});
          });
        });
      });
    const Int index = start / std::max(1, chunk / 2);
    e.loop(0, left.side, 1, [&](Int own) {
      for (int across = 0; across < right.side; across += kBlockSide) {
        Value made = product.read(e, own, across, kBlockSide);
        if (left.scales)
          made = e.make<arith::MulFOp>(made, repeat(left.scales->read(e, index, a.first + own, 1)));
        if (right.scales)
          made = e.make<arith::MulFOp>(made,
                                       right.scales->read(e, index, b.first + across, kBlockSide));
        const Int row = own + place[0], column = e(place[1]) + across;
        sums.write(e, row, column,
                   e.make<arith::AddFOp>(sums.read(e, row, column, kBlockSide), made));
      }
    });
  }

  /// Makes those of sixteen sums again that need it.
  void mend(const Lines &a, const Lines &b, Int start, Int end, Point place) {
    Value least = e.number(VectorType::get(kBlockSide, i16), -1);
    if (a.packed.ranks)
      least = repeat(a.packed.ranks->read(e, 0, a.first, 1));
    if (b.packed.ranks)
      least = lesser(least, b.packed.ranks->read(e, 0, b.first, kBlockSide));
    const Value made = product.read(e, place[0], place[1], kBlockSide);
    const Value small =
        e.make<arith::CmpFOp>(arith::CmpFPredicate::OLT,
                              e.bitsAs(with<arith::AndIOp>(e.bitsAs(made, i32), INT32_MAX), f32),
                              e.number(made.getType(), kSafeSum));
    const Value unsafe = e.make<arith::AndIOp>(small, below(least, kSafeRank));
    const Value needed = e.make<arith::OrIOp>(unsafe, below(least, kNormalRank));
    e.when(e.make<vector::ReductionOp>(vector::CombiningKind::OR, needed), [&] {
      const Value zeros = e.number(made.getType(), 0);
      const Values halves =
          e.loop(start, end, 1, {zeros, zeros}, [&](Int word, ValueRange partial) {
            const Value left = repeat(a.packed.words.read(e, a.first, word, 1));
            return multiplyWords(left, b.packed.words.read(e, word, b.first, kBlockSide), partial);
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
  /// 0 if no scale waits for the sums.
  const int chunk;
  /// Of a line, in k and in words. Both are padded to whole instructions.
  const Int depth, words;
  const Panel product;
};

} // namespace

bool gg::tile::takesBlocks(const Step &step) {
  const Operand &streamed = step.streamed();
  const int chunk = findChunk(step);
  return step.config.vectors->blockProducts &&
         getElementTypeOrSelf(streamed.window.buffer).isBF16() &&
         getElementTypeOrSelf(step.held.window.buffer).isBF16() &&
         (chunk > 0 ? chunk % kDepth == 0 && streamed.depth % chunk == 0
                    : !hasWideScales(step.held) && !hasWideScales(streamed)) &&
         (step.parts.size() == 1 || streamed.lines % kBlockSide == 0);
}

void gg::tile::multiplyInBlocks(Emitter &e, const Step &step, const Panel &sums, Scratch &scratch) {
  BlockStep(e, step, sums, scratch).run();
}
