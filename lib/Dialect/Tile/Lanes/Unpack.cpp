//===- Unpack.cpp - Packed weights as a warp group's A --------------------===//
//
// Of an instruction's 16 k, lane `q` of a quad holds 2q, 2q + 1, 2q + 8 and 2q + 9, in two rows
// that lie 8 apart. So each lane reads all the packed bytes of its rows, and picks its own.
//
//===----------------------------------------------------------------------===//

#include "Fragments.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// FP4 to bf16, by looking bytes up with the codes themselves as selectors. A selector's sign bit
/// turns the look-up of a small byte into zero, so one table serves positive codes and another the
/// negative ones. Their bytes are 64 plus twice the value, which is the mantissa of 192 plus that.
Value fp4ToBF16(Emitter &e, Value codes) {
  constexpr int kDoubled[] = {0, 1, 2, 3, 4, 6, 8, 12}, kMiddle = 64;
  auto lookUp = [&](int sign, Value selector) -> Value {
    std::array<int, 2> table = {};
    for (auto [index, doubled] : llvm::enumerate(kDoubled))
      table[index / 4] |= (kMiddle + sign * doubled) << index % 4 * 8;
    const Value low = e.integer(table[0]);
    return e.make<PickBytesOp>(low, e.integer(table[1]), selector);
  };
  const Value positive = lookUp(1, codes);
  const Value mantissas =
      e.make<arith::AddIOp>(positive, lookUp(-1, e.make<arith::XOrIOp>(codes, e.integer(0x8888))));
  Values pairs;
  for (const int selector : {0x4140, 0x4342}) {
    const Value exponent = e.integer(0x43);
    pairs.push_back(e.reinterpret(e.make<PickBytesOp>(mantissas, exponent, e.integer(selector)),
                                  VectorType::get(2, e.getBF16Type())));
  }
  const Value biased = e.join(pairs), half = e.number(biased.getType(), 0.5);
  return e.make<vector::FMAOp>(biased, half, e.number(biased.getType(), -96));
}

class Unpacker {
public:
  Unpacker(Emitter &e, SharedDotOp op, const Config &config)
      : e(e), op(op), config(config), axis(config.rowAxis()),
        layout(SharedLayout::of(op->getOperand(axis), config)),
        stored(getElementTypeOrSelf(op->getOperand(axis))),
        element(getElementTypeOrSelf(op->getOperand(1 - axis))),
        own(SumsLayout(config, op.getType()).origin(e)[axis]), quad(laneInTeam(e, config) % 4) {}

  /// A lane's four values of one row, for each instruction.
  Values readRow(int row, int k) {
    const int count = kVectorBytes * 8 / layout.bits / config.instruction->k;
    const Int address =
        layout.addressOf(layout.slotAddress(e, op.getSlot()),
                         layout.offsetOf(e, along<Value>(axis, own, e(0))), along(axis, row, k));
    const Value words = e.make<SharedLoadOp>(VectorType::get(4, e.getI32Type()), address);
    auto word = [&](Term index) { return e.make<vector::ExtractOp>(words, index.number); };
    Values values;
    for (int step = 0; step < count; ++step) {
      Value four;
      if (layout.bits == 4) {
        const Value low = word(2 * step), high = word(2 * step + 1);
        four = widen(e.make<PickBytesOp>(low, high, asWord(quad * 0x11 + 0x40)));
      } else {
        const Value selector = asWord(quad * 0x22 + 0x10);
        const Value first = e.make<PickBytesOp>(word(0), word(1), selector),
                    second = e.make<PickBytesOp>(word(2), word(3), selector);
        four = widen(e.make<PickBytesOp>(first, second, e.integer(0x5410)));
      }
      values.push_back(scale(four, row, k + step * config.instruction->k));
    }
    return values;
  }

private:
  Value asWord(Int value) { return e.convert(value, e.getI32Type()); }

  /// The first four codes of a word.
  Value widen(Value codes) {
    if (layout.bits == 4 && element.isBF16())
      return fp4ToBF16(e, codes);
    const Value bytes =
        e.slice(e.reinterpret(codes, VectorType::get(4, e.getI8Type())), 0, layout.bits / 2);
    return e.round(decode(e, bytes, stored), element);
  }

  Value scale(Value values, int row, int k) {
    const Value stages = op.getScales(axis);
    if (!stages || getElementTypeOrSelf(stages) != element)
      return values;
    // The steps of one batch ask for the same two scales, which are then loaded once.
    const ScaleLayout scales(stages, axis, config);
    const int length = std::min(scales.count, 2), block = k / (config.tileK / scales.count);
    const Int address =
        scales.addressOf(e, op.getSlot(), own) + scales.offsetOf(row, block - block % length);
    const Value run = e.make<SharedLoadOp>(VectorType::get(length, element), address);
    return e.make<arith::MulFOp>(
        values, e.gather(SmallVector<std::pair<Value, int>>(4, {run, block % length})));
  }

  Emitter &e;
  SharedDotOp op;
  const Config &config;
  const int axis;
  const SharedLayout layout;
  const Type stored, element;
  /// The lane's first row.
  const Value own;
  const Int quad;
};

} // namespace

Values gg::tile::unpackFragments(Emitter &e, SharedDotOp op, const Config &config, int row, int k) {
  Unpacker unpacker(e, op, config);
  const Values upper = unpacker.readRow(row, k), lower = unpacker.readRow(row + 8, k);
  Values fragments;
  for (auto [first, second] : llvm::zip(upper, lower))
    fragments.push_back(
        e.make<vector::ShuffleOp>(first, second, ArrayRef<int64_t>{0, 1, 4, 5, 2, 3, 6, 7}));
  return fragments;
}
