//===- Unpack.cpp - Packed weights as a warp group's A --------------------===//
//
// Of an instruction's 16 k, lane `q` of a quad holds 2q, 2q + 1, 2q + 8 and 2q + 9, in two rows
// that lie 8 apart. So each lane reads all the packed bytes of its rows, and picks its own.
//
//===----------------------------------------------------------------------===//

#include "Unpack.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// The middle of the least binade of bf16 that holds all doubled values on either side.
constexpr int kBias = 48, kUpperByte = 0x42, kStepsInOne = 4;

/// The mantissas of `kBias` plus or minus twice each magnitude, four to a word.
std::array<int, 2> listMantissas(int sign) {
  constexpr int kDoubled[] = {0, 1, 2, 3, 4, 6, 8, 12}, kMiddle = kBias - 32;
  std::array<int, 2> table = {};
  for (auto [index, doubled] : llvm::enumerate(kDoubled))
    table[index / 4] |= (kMiddle + sign * doubled) * kStepsInOne << index % 4 * 8;
  return table;
}

/// Four FP4 codes as bf16 values of `kBias` plus twice their own. The codes themselves select the
/// mantissas. A selector's sign bit turns the look-up of a small byte into zero, so one table
/// serves positive codes and another the negative ones. `starts` are the tables' first words.
Value biasedFp4(Emitter &e, Value codes, ArrayRef<Value> starts) {
  const Value positive = e.make<PickBytesOp>(starts[0], e.integer(listMantissas(1)[1]), codes);
  const Value flipped = e.make<arith::XOrIOp>(codes, e.integer(0x8888));
  const Value negative = e.make<PickBytesOp>(starts[1], e.integer(listMantissas(-1)[1]), flipped);
  const Value mantissas = e.make<arith::AddIOp>(positive, negative);
  Values pairs;
  for (const int selector : {0x4140, 0x4342}) {
    const Value exponent = e.integer(kUpperByte);
    pairs.push_back(e.reinterpret(e.make<PickBytesOp>(mantissas, exponent, e.integer(selector)),
                                  VectorType::get(2, e.getBF16Type())));
  }
  return e.join(pairs);
}

} // namespace

Unpacker::Unpacker(Emitter &e, SharedDotOp op)
    : e(e), op(op), teams(*getTeamLayout(op.getType())), axis(teams.rowAxis()),
      layout(SharedLayout::of(op->getOperand(axis))),
      stored(getSharedBuffer(op->getOperand(axis)).element),
      element(getSharedBuffer(op->getOperand(1 - axis)).element),
      steps(kVectorBytes * 8 / layout.bits / teams.instruction->k),
      own(SumsLayout(op.getType()).origin(e)[axis]), quad(laneInTeam(e, teams) % 4) {
  // Hide that these are constants: ptxas would keep them in the warp's registers, and copy them to
  // each lane for each look-up.
  const OpBuilder::InsertionGuard guard(e);
  if (auto loop = dyn_cast<scf::ForOp>(op->getParentOp()))
    e.setInsertionPoint(loop);
  const Int lane = e.id(IdKind::Lane);
  for (const int sign : {1, -1}) {
    const Int word = e.shuffle(e.select(lane < 2, listMantissas(sign)[0], 0), lane % 2, false);
    tables.push_back(e.convert(word, e.getI32Type()));
  }
}

SmallVector<Unpacker::Packed> Unpacker::load(int row, int first, int depth) {
  const Int slot = layout.slotAddress(e, op.getSlot());
  const Int start = layout.offsetOf(e, along<Value>(axis, own, e(0)));
  SmallVector<Packed> parts;
  for (int k = first; k < first + depth; k += steps * teams.instruction->k) {
    parts.push_back({{}, row, k});
    for (const int half : {0, 1}) {
      const Int address = layout.addressOf(slot, start, along(axis, row + 8 * half, k));
      parts.back().words[half] = e.make<SharedLoadOp>(VectorType::get(4, e.getI32Type()), address);
      readScale(row + 8 * half, k);
    }
  }
  return parts;
}

Unpacker::Scale Unpacker::readScale(int row, int k) {
  const Value stages = op.getScales(axis);
  if (!stages || getSharedBuffer(stages).element != element)
    return {};
  const ScaleLayout layout(stages);
  const int block = k / (op.getStep() / layout.count), length = std::min(layout.count, 4);
  const int first = block - block % length;
  Value &run = scales[{row, first}];
  if (!run)
    run =
        e.make<SharedLoadOp>(VectorType::get(length, element),
                             layout.addressOf(e, op.getSlot(), own) + layout.offsetOf(row, first));
  return {run, block - first};
}

/// A word that starts with the lane's four codes for one instruction.
Value Unpacker::pickCodes(Value words, int step) {
  auto pick = [&](int first, Int selector) -> Value {
    const Value low = e.make<vector::ExtractOp>(words, first),
                high = e.make<vector::ExtractOp>(words, first + 1);
    return e.make<PickBytesOp>(low, high, e.convert(selector, e.getI32Type()));
  };
  if (layout.bits == 4)
    return pick(2 * step, quad * 0x11 + 0x40);
  const Value first = pick(0, quad * 0x22 + 0x10), second = pick(2, quad * 0x22 + 0x10);
  return e.make<PickBytesOp>(first, second, e.integer(0x5410));
}

/// A lane's four values of one row and one instruction.
Value Unpacker::widen(Value codes, Scale scale) {
  auto repeated = [&](Value run) { return e.gather(SmallVector<Scale>(4, {run, scale.second})); };
  if (layout.bits == 4 && element.isBF16()) {
    // One fused step takes the bias off and applies the scale, and is exact.
    const Value half = scale.first ? scale.first : e.number(VectorType::get(1, element), 0.5);
    const Value bias = e.make<arith::MulFOp>(half, e.number(half.getType(), -kBias));
    const Value biased = biasedFp4(e, codes, tables), factor = repeated(half);
    return e.make<vector::FMAOp>(biased, factor, repeated(bias));
  }
  const Value bytes = e.reinterpret(codes, VectorType::get(4, e.getI8Type()));
  const Value values = e.round(decode(e, e.slice(bytes, 0, layout.bits / 2), stored), element);
  return scale.first ? e.make<arith::MulFOp>(values, repeated(scale.first)) : values;
}

Values Unpacker::unpack(ArrayRef<Packed> parts) {
  Values fragments;
  for (const Packed &part : parts) {
    for (int step = 0; step < steps; ++step) {
      Values rows;
      for (const int half : {0, 1}) {
        const Value codes = pickCodes(part.words[half], step);
        rows.push_back(
            widen(codes, readScale(part.row + 8 * half, part.k + step * teams.instruction->k)));
      }
      fragments.push_back(
          e.make<vector::ShuffleOp>(rows[0], rows[1], ArrayRef<int64_t>{0, 1, 4, 5, 2, 3, 6, 7}));
    }
  }
  return fragments;
}

Value gg::tile::prepareScales(Emitter &e, Value bytes, ScaledOp view) {
  const Type scale = getElementTypeOrSelf(view.getScale()),
             data = getElementTypeOrSelf(view.getData());
  auto type = cast<VectorType>(cast<VectorType>(bytes.getType()).clone(e.getBF16Type()));
  if (data.getIntOrFloatBitWidth() != 4)
    return e.round(decode(e, bytes, scale), e.getBF16Type());
  Value values;
  if (isa<Float8E8M0FNUType>(scale)) {
    // A code is an exponent, and the least a subnormal. The NaN becomes infinite, which the bias
    // turns back into NaN.
    const auto words = cast<VectorType>(type.clone(e.getI16Type()));
    const Value bits =
        e.make<arith::ShLIOp>(e.make<arith::ExtUIOp>(words, bytes), e.number(words, 7));
    values =
        e.make<arith::MaxNumFOp>(e.reinterpret(bits, type), e.number(type, std::ldexp(1.0, -127)));
  } else {
    values = e.round(decode(e, bytes, scale), e.getBF16Type());
  }
  return e.make<arith::MulFOp>(values, e.number(type, 0.5 / (1 << view.getHeadroom())));
}
