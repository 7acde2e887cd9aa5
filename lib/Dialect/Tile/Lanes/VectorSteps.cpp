//===- VectorSteps.cpp - A K step in multiply-adds of vectors -------------===//
//
// Vectors lie along whichever dimension of the streamed operand is contiguous, so it need not
// be transposed. Beside a single held line it is not packed either, but multiplied as it arrives.
//
//===----------------------------------------------------------------------===//

#include "Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg::tile;

namespace {

constexpr int kFewLines = 16, kCacheLine = 64, kPage = 4096;
/// The cache is asked for a row so long before it is read.
constexpr int kRowsAhead = 8;
/// Up to this depth, adding up lanes would cost more than transposing does.
constexpr int kShallow = 64;

class VectorStep {
public:
  VectorStep(Emitter &e, const Step &step, const Panel &sums, Scratch &scratch)
      : e(e), step(step), sums(sums), scratch(scratch), f32(e.getF32Type()),
        unit(*step.config.vectors), depth(step.countDepth(e)), heldLines(step.held.countLines(e)) {}

protected:
  /// In its own layout.
  Panel packHeld(Int lines, Int padded) {
    const Operand &held = step.held;
    const bool alongK = held.alongK();
    const Panel panel =
        scratch.allocate(f32, alongK ? held.lines : held.depth, alongK ? held.depth : held.lines);
    pack(e, held, panel,
         {0, alongK ? lines : padded, roundUp(alongK ? padded : lines, unit.lanes), unit.lanes,
          kRowsAhead});
    return panel;
  }

  /// Whether so many `lines` are held at most, and a part has all its k, in whole runs.
  Bool takesSingly(const Operand &part, int lines, int run) {
    if (!few)
      return e.truth(false);
    return (heldLines > 0) & (heldLines <= lines) & (depth % run).is(0) &
           (depth <= part.depthInside(e));
  }

  Value fma(Value one, Value other, Value sum) { return e.make<vector::FMAOp>(one, other, sum); }

  Emitter &e;
  const Step &step;
  const Panel &sums;
  Scratch &scratch;
  const Type f32;
  const gg::VectorUnit &unit;
  const Int depth, heldLines;
  /// Memory bounds such a tile. A single line is worth code of its own, and the cache is asked for
  /// what comes next during the products, instead of while the operand is packed.
  const bool few = step.held.lines <= kFewLines;
};

/// A sum has a register, whose lanes take the k in turn and are added up every `chunk` k.
class AlongK : VectorStep {
public:
  using VectorStep::VectorStep;

  void run() {
    const Int lines = roundUp(heldLines, blockLines);
    held = packHeld(lines, padded);
    if (!step.held.alongK()) {
      const Panel turned = scratch.allocate(f32, step.held.lines, step.held.depth);
      turn(e, held, turned, padded, lines);
      held = turned;
    }
    const Panel strip = scratch.allocate(f32, kStrip, chunk);
    step.forEachPart(e, [&](const Operand &part, Int shift) {
      e.loop(0, part.countLines(e), kStrip, [&](Int first) {
        e.when(
            takesSingly(part, 1, part.chooseRun(lanes)) & (first + kStrip <= part.linesInside(e)),
            [&] { multiplySingle(part, first, shift + first); },
            [&] {
              forEachChunk(padded, [&](Int start, Int end) {
                pack(e, part.from(e, start, chunk), strip,
                     {first, kStrip, end - start, lanes, few ? 0 : kRowsAhead});
                multiplyStrip(part, strip, first, start, end - start, shift + first);
              });
            });
      });
    });
  }

private:
  /// The streamed lines of a block, and those that are packed at a time and stay in L1.
  static constexpr int kBlock = 4, kStrip = 8;

  Values zeros(int count) { return Values(count, e.number(VectorType::get(lanes, f32), 0)); }

  void forEachChunk(Int all, function_ref<void(Int, Int)> body) {
    if (chunk == step.held.depth)
      return body(e(0), all);
    e.loop(0, all, chunk, [&](Int start) { body(start, (start + chunk).min(all)); });
  }

  void multiplySingle(const Operand &part, Int first, Int column) {
    const int run = part.chooseRun(lanes);
    // The processor sees by itself where rows of a page or more lead.
    const bool touches = part.depth * part.window.bits() / 8 < kPage;
    const int ahead = touches ? 2 * kRowsAhead : 0;
    e.loop(0, kStrip, kBlock, [&](Int own) {
      forEachChunk(depth, [&](Int start, Int end) {
        const Values block = e.loop(start, end, run, zeros(kBlock), [&](Int k, ValueRange partial) {
          return multiplyRuns(part, first + own, k, ahead, partial);
        });
        addLanes(block, e(0), column + own);
      });
    });
  }

  Values multiplyRuns(const Operand &part, Int line, Int k, int ahead, Values block) {
    const int run = part.chooseRun(lanes);
    for (auto [index, sum] : llvm::enumerate(block)) {
      if (ahead > 0)
        part.touch(e, line + (int(index) + ahead), k);
      const Value values = part.read(e, line + int(index), k, run, f32);
      for (int at = 0; at < run; at += lanes)
        sum = fma(held.read(e, 0, k + at, lanes), e.slice(values, at, lanes), sum);
    }
    return block;
  }

  void multiplyStrip(const Operand &part, const Panel &strip, Int first, Int start, Int length,
                     Int column) {
    const int touches = few ? 2 : 0;
    e.loop(0, heldLines, blockLines, [&](Int line) {
      e.loop(0, kStrip, kBlock, [&](Int own) {
        const Values block =
            e.loop(0, length, lanes, zeros(blockLines * kBlock), [&](Int k, ValueRange partial) {
              for (int index = 0; index < touches; ++index)
                part.touch(e, first + own + line / blockLines * touches % kBlock + (kStrip + index),
                           start + k);
              return multiplyVectors(
                  [&](int row) { return held.read(e, line + row, start + k, lanes); },
                  [&](int row) { return strip.read(e, own + row, k, lanes); }, partial);
            });
        for (int index = 0; index < blockLines; ++index)
          addLanes(ArrayRef(block).slice(size_t(index) * kBlock, kBlock), line + index,
                   column + own);
      });
    });
  }

  /// The shorter side's vectors stay in registers while the other's pass through one.
  Values multiplyVectors(function_ref<Value(int)> readHeld, function_ref<Value(int)> readStrip,
                         Values block) {
    Values left(blockLines), right(kBlock);
    for (int index = 0; index < blockLines * kBlock; ++index) {
      const int row = blockLines < kBlock ? index % blockLines : index / kBlock,
                column = blockLines < kBlock ? index / blockLines : index % kBlock;
      if (!left[row])
        left[row] = readHeld(row);
      if (!right[column])
        right[column] = readStrip(column);
      Value &sum = block[row * kBlock + column];
      sum = fma(left[row], right[column], sum);
    }
    return block;
  }

  /// Adds the lanes of four registers to four neighbouring sums.
  void addLanes(ArrayRef<Value> four, Int line, Int column) {
    auto fold = [&](Value one, Value other, int unit) -> Value {
      const Value first = zip(e, one, other, unit, false);
      return e.make<arith::AddFOp>(first, zip(e, one, other, unit, true));
    };
    const Value low = fold(four[0], four[1], 1), high = fold(four[2], four[3], 1);
    Value total = fold(low, high, 2);
    for (int half = lanes / 2; half >= kBlock; half /= 2) {
      const Value first = e.slice(total, 0, half);
      total = e.make<arith::AddFOp>(first, e.slice(total, half, half));
    }
    sums.write(e, line, column, e.make<arith::AddFOp>(sums.read(e, line, column, kBlock), total));
  }

  const int lanes = unit.lanes, chunk = std::min(step.held.depth, gg::kLaneSumDepth);
  /// Three quarters of the registers hold sums.
  const int blockLines = unit.registers * 3 / 4 / kBlock;
  const Int padded = roundUp(depth, lanes);
  Panel held;
};

/// A sum has a lane, and takes its products in the order of k.
class AlongLines : VectorStep {
public:
  using VectorStep::VectorStep;

  void run() {
    held = packHeld(roundUp(heldLines, kLastBlock), depth);
    const Panel strips = scratch.allocate(f32, step.held.depth, step.streamed().lines, width);
    step.forEachPart(e, [&](const Operand &part, Int shift) {
      const Int lines = part.countLines(e);
      const Bool whole = (lines % part.chooseRun(lanes)).is(0) & (lines <= part.linesInside(e));
      e.when(
          part.alongK() ? e.truth(false) : takesSingly(part, kLastBlock, kSingleDepth) & whole,
          [&] {
            e.loop(0, heldLines, 1, [&](Int line) { multiplySingle(part, line, lines, shift); });
          },
          [&] {
            packStrips(part, roundUp(lines, width), strips);
            const Int inBlocks = roundUp(heldLines, kLastBlock) / kBlock * kBlock;
            e.loop(0, lines, width, [&](Int first) {
              e.loop(0, inBlocks, kBlock,
                     [&](Int line) { multiplyBlock(part, strips, first, shift, line, kBlock); });
              e.loop(inBlocks, heldLines, kLastBlock, [&](Int line) {
                multiplyBlock(part, strips, first, shift, line, kLastBlock);
              });
            });
          });
    });
  }

private:
  /// The held lines of a block, and of those that take the rest.
  static constexpr int kBlock = 6, kLastBlock = 2;
  /// The k that a single line takes between loading and storing its sums.
  static constexpr int kSingleDepth = 4;

  Value repeatHeld(Int line, Int k) {
    const Value one = step.held.alongK() ? held.read(e, line, k, 1) : held.read(e, k, line, 1);
    return e.gather(SmallVector<std::pair<Value, int>>(lanes, {one, 0}));
  }

  void packStrips(const Operand &part, Int lines, const Panel &strips) {
    if (!part.alongK())
      return pack(e, part, strips, {0, depth, lines, lanes, few ? 0 : kRowsAhead});
    const Panel rows = scratch.allocate(f32, part.lines, part.depth);
    pack(e, part, rows, {0, lines, roundUp(depth, lanes), lanes, kRowsAhead});
    turn(e, rows, strips, lines, depth);
  }

  void multiplySingle(const Operand &part, Int line, Int lines, Int shift) {
    const int run = part.chooseRun(lanes);
    e.loop(0, depth, kSingleDepth, [&](Int k) {
      const Values factors = llvm::map_to_vector(
          llvm::seq(kSingleDepth), [&](int index) { return repeatHeld(line, k + index); });
      e.loop(0, lines, run, [&](Int first) {
        Values block;
        for (int at = 0; at < run; at += lanes)
          block.push_back(sums.read(e, line, shift + first + at, lanes));
        for (auto [index, factor] : llvm::enumerate(factors)) {
          part.touch(e, k + (int(index) + kRowsAhead), first);
          const Value values = part.read(e, k + int(index), first, run, f32);
          for (auto [at, sum] : llvm::enumerate(block))
            sum = fma(factor, e.slice(values, int(at) * lanes, lanes), sum);
        }
        for (auto [at, sum] : llvm::enumerate(block))
          sums.write(e, line, shift + first + int(at) * lanes, sum);
      });
    });
  }

  void multiplyBlock(const Operand &part, const Panel &strips, Int first, Int shift, Int line,
                     int count) {
    const int vectors = width / lanes;
    const Int start = strips.addressOf(e, 0, first);
    auto columnOf = [&](int index) { return shift + first + index % vectors * lanes; };
    Values block = llvm::map_to_vector(llvm::seq(count * vectors), [&](int index) {
      return sums.read(e, line + index / vectors, columnOf(index), lanes);
    });
    // The blocks take turns at the cache lines of the next step's rows.
    const Int touched = first + line / kBlock * (kCacheLine * 8 / part.window.bits()) % width;
    block = e.loop(0, depth, 1, block, [&](Int k, ValueRange partial) {
      if (few && !part.alongK())
        part.touch(e, k + part.depth, touched);
      const Values right = llvm::map_to_vector(llvm::seq(vectors), [&](int index) -> Value {
        return e.make<SharedLoadOp>(VectorType::get(lanes, f32),
                                    start + k * strips.pitch + index * lanes * int(sizeof(float)));
      });
      Values next;
      for (int row = 0; row < count; ++row) {
        const Value left = repeatHeld(line + row, k);
        for (const Value vector : right)
          next.push_back(fma(left, vector, partial[next.size()]));
      }
      return next;
    });
    for (auto [index, sum] : llvm::enumerate(block))
      sums.write(e, line + int(index) / vectors, columnOf(int(index)), sum);
  }

  /// The streamed lines of a block. Three quarters of the registers hold sums.
  const int width = std::gcd(unit.registers * 3 / 4 / kBlock * unit.lanes, step.streamed().lines);
  const int lanes = std::min(unit.lanes, width);
  Panel held;
};

} // namespace

void gg::tile::multiplyInVectors(Emitter &e, const Step &step, const Panel &sums,
                                 Scratch &scratch) {
  if (step.streamed().alongK() && step.streamed().depth > kShallow)
    AlongK(e, step, sums, scratch).run();
  else
    AlongLines(e, step, sums, scratch).run();
}
