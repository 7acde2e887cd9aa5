//===- Unpack.cpp - Packed weights as a warp group's A --------------------===//
//
// Of an instruction's 16 k, lane `q` of a quad holds 2q, 2q + 1, 2q + 8 and 2q + 9, in two rows
// that lie 8 apart. So each lane reads all the packed bytes of its rows, and picks its own.
// Where K is not contiguous, the same makes the fragment of the transpose, which the warp turns.
// Of the 32 k of an instruction for FP8, it holds four from 4q on, and four from 4q + 16 on.
//
//===----------------------------------------------------------------------===//

#include "Unpack.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

Point findOwn(Emitter &e, SharedDotOp op, bool turned) {
  const SumsLayout sums(op.getType());
  const int axis = sums.teams.rowAxis();
  const Int row = e(sums.origin(e)[axis]);
  return turned ? along<Value>(axis, row / 16 * 16, row % 8) : along<Value>(axis, row, e(0));
}

} // namespace

Unpacker::Unpacker(Emitter &e, SharedDotOp op)
    : e(e), op(op), teams(*getTeamLayout(op.getType())), axis(teams.rowAxis()),
      layout(SharedLayout::of(op->getOperand(axis))),
      stored(getSharedBuffer(op->getOperand(axis)).element),
      element(getSharedBuffer(op->getOperand(1 - axis)).element), turned(layout.contiguous == axis),
      steps(turned ? 1 : kVectorBytes * 8 / layout.bits / teams.instruction->k),
      own(findOwn(e, op, turned)), quad(laneInTeam(e, teams) % 4),
      widener(e, op, stored, element, quad) {}

Offset Unpacker::placeOf(const Packed &part, int half) const {
  return along(axis, part.row, part.k) + along(layout.contiguous, 0, 8 * half);
}

SmallVector<Unpacker::Packed> Unpacker::load(int row, int first, int depth) {
  if (op.getDealt())
    return loadDealt(row, first, depth);
  const Int slot = layout.slotAddress(e, op.getSlot()), start = layout.offsetOf(e, own);
  const auto type =
      VectorType::get(steps * teams.instruction->k * layout.bits / 32, e.getI32Type());
  SmallVector<Packed> parts;
  for (int k = first; k < first + depth; k += steps * teams.instruction->k) {
    parts.push_back({{}, row, k});
    for (const int half : {0, 1}) {
      const Offset at = placeOf(parts.back(), half);
      if (2 * layout.bits == teams.instruction->bits) {
        Values pairs;
        for (const int second : {0, teams.instruction->k / 2})
          pairs.push_back(e.make<SharedLoadOp>(
              VectorType::get(2, e.getI8Type()),
              layout.addressOf(slot, start + quad * 2, at + along(layout.contiguous, second, 0))));
        parts.back().words[half] = e.join(pairs);
      } else
        parts.back().words[half] = e.make<SharedLoadOp>(type, layout.addressOf(slot, start, at));
      readScale(at);
    }
  }
  return parts;
}

/// The lane's sixteen neighbours serve two instructions, and lie in one block.
SmallVector<Unpacker::Packed> Unpacker::loadDealt(int row, int first, int depth) {
  const Int slot = layout.slotAddress(e, op.getSlot());
  const Int start = layout.offsetOf(e, along<Value>(axis, own[axis], quad * (kDealtDepth / 4)));
  SmallVector<Packed> parts;
  for (int k = first; k < first + depth; k += kDealtDepth) {
    Values runs;
    for (const int half : {0, 1}) {
      const Offset at = along(axis, row + 8 * half, k);
      runs.push_back(e.make<SharedLoadOp>(VectorType::get(2, e.getI32Type()),
                                          layout.addressOf(slot, start, at)));
      readScale(at);
    }
    for (const int word : {0, 1})
      parts.push_back({{e.slice(runs[0], word, 1), e.slice(runs[1], word, 1)}, row, k});
  }
  return parts;
}

BlockScale Unpacker::readScale(Offset at) {
  const Value stages = op.getScales(axis);
  if (!stages || op.scalesSums(axis))
    return {};
  const ScaleLayout staged(stages);
  // The dimension along which a row of scales runs.
  const int inner = op.getByK() ? axis : 1 - axis, side = layout.shape[inner] / staged.count;
  const int row = at[1 - inner] / staged.alike * staged.alike;
  const int length = turned ? 1 : std::min(staged.count, 4);
  const int block = at[inner] / side, first = block - block % length;
  auto read = [&](int plane) -> Entry {
    Value &run = scales[{plane, row, first}];
    if (!run) {
      const Int start = staged.addressOf(e, op.getSlot(), own[1 - inner]) +
                        e(own[inner]) / side * staged.offsetOf(0, 1);
      run = e.make<SharedLoadOp>(VectorType::get(length, staged.element),
                                 start + (plane + staged.offsetOf(row, first)));
    }
    return {run, block - first};
  };
  auto readIfAny = [&](SharedBuffer::Plane plane) {
    return staged.has(plane) ? read(staged.offsetOf(plane)) : Entry();
  };
  return {read(0), readIfAny(SharedBuffer::Plane::Zeros), readIfAny(SharedBuffer::Plane::Rests)};
}

/// Each of a fragment's four words is transposed, and so is their order.
Value Unpacker::turn(Value fragment) {
  const auto type = VectorType::get(4, e.getI32Type());
  const Value words = e.reinterpret(fragment, type);
  Values turnedWords;
  for (const int word : {0, 2, 1, 3})
    turnedWords.push_back(e.make<TurnMatrixOp>(e.make<vector::ExtractOp>(words, word).getResult()));
  return e.reinterpret(e.make<vector::FromElementsOp>(type, turnedWords), fragment.getType());
}

Value Unpacker::widen(Value words, int step, const BlockScale &block) {
  if (layout.bits == 8)
    return widener.ofFp8(words, block);
  if (op.getDealt()) {
    const Value codes = e.make<vector::ExtractOp>(words, 0);
    return widener.bytesOfFp4(codes, e.make<arith::ShRUIOp>(codes, e.integer(16)), block, quad / 2);
  }
  const bool toBytes = teams.instruction->bits == 8;
  auto wordAt = [&](int index) -> Value {
    if (!toBytes)
      return e.make<vector::ExtractOp>(words, 2 * step + index);
    return e.make<arith::ExtUIOp>(e.getI32Type(),
                                  e.reinterpret(e.slice(words, 2 * index, 2), e.getI16Type()));
  };
  const Value low = wordAt(0), high = wordAt(1);
  return toBytes              ? widener.bytesOfFp4(low, high, block, 0)
         : stored.isInteger() ? widener.ofInt4(low, high, block)
                              : widener.ofFp4(low, high, block);
}

Values Unpacker::unpack(ArrayRef<Packed> parts) {
  Values fragments;
  for (const Packed &part : parts) {
    for (int step = 0; step < steps; ++step) {
      Values rows;
      for (const int half : {0, 1})
        rows.push_back(
            widen(part.words[half], step,
                  readScale(placeOf(part, half) + along(axis, 0, step * teams.instruction->k))));
      // Its words lie in the two rows in turn.
      const int inWord = 32 / teams.instruction->bits;
      SmallVector<Entry> elements;
      for (int index = 0; index < 4 * inWord; ++index)
        elements.emplace_back(rows[index / inWord % 2],
                              index / (2 * inWord) * inWord + index % inWord);
      const Value fragment = e.gather(elements);
      fragments.push_back(turned ? turn(fragment) : fragment);
    }
  }
  return fragments;
}
