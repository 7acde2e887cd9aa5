//===- Unpack.cpp - Packed weights as a warp group's A --------------------===//
//
// Of an instruction's 16 k, lane `q` of a quad holds 2q, 2q + 1, 2q + 8 and 2q + 9, in two rows
// that lie 8 apart. So each lane reads all the packed bytes of its rows, and picks its own.
// Where K is not contiguous, the same makes the fragment of the transpose, which the warp turns.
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

/// Four FP4 codes as f16 values, each of whose lower bytes is zero.
Value halvesOfFp4(Emitter &e, Value codes) {
  auto pick = [&](int64_t low, int64_t high, Value selector) -> Value {
    return e.make<PickBytesOp>(e.integer(int32_t(low)), e.integer(int32_t(high)), selector);
  };
  const Value sizes = pick(0x3e3c3800, 0x46444240, e.make<arith::AndIOp>(codes, e.integer(0x7777)));
  // A negative code gives 0xff here, and a positive one 0x80.
  const Value marks = e.make<arith::ShLIOp>(pick(0x80808080, 0x80808080, codes), e.integer(1));
  const Value upper =
      e.make<arith::OrIOp>(sizes, e.make<arith::AndIOp>(marks, e.integer(int32_t(0x80808080))));
  Values pairs;
  for (const int selector : {0x1404, 0x3424})
    pairs.push_back(e.reinterpret(e.make<PickBytesOp>(upper, e.integer(0), e.integer(selector)),
                                  VectorType::get(2, e.getF16Type())));
  return e.join(pairs);
}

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
      own(findOwn(e, op, turned)), quad(laneInTeam(e, teams) % 4) {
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

Offset Unpacker::placeOf(const Packed &part, int half) const {
  return along(axis, part.row, part.k) + along(layout.contiguous, 0, 8 * half);
}

SmallVector<Unpacker::Packed> Unpacker::load(int row, int first, int depth) {
  const Int slot = layout.slotAddress(e, op.getSlot()), start = layout.offsetOf(e, own);
  const auto type =
      VectorType::get(steps * teams.instruction->k * layout.bits / 32, e.getI32Type());
  SmallVector<Packed> parts;
  for (int k = first; k < first + depth; k += steps * teams.instruction->k) {
    parts.push_back({{}, row, k});
    for (const int half : {0, 1}) {
      const Offset at = placeOf(parts.back(), half);
      if (layout.bits == 8) {
        Values pairs;
        for (const int second : {0, 8})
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

Unpacker::Scale Unpacker::readScale(Offset at) {
  const Value stages = op.getScales(axis);
  if (!stages || op.scalesSums(axis) || op.getRescales())
    return {};
  const ScaleLayout staged(stages);
  const int inner = layout.contiguous, side = layout.shape[inner] / staged.count;
  const int row = at[1 - inner], length = turned ? 1 : std::min(staged.count, 4);
  const int block = at[inner] / side, first = block - block % length;
  Value &run = scales[{row, first}];
  if (!run) {
    const Int start = staged.addressOf(e, op.getSlot(), own[1 - inner]) +
                      e(own[inner]) / side * staged.offsetOf(0, 1);
    run = e.make<SharedLoadOp>(VectorType::get(length, staged.element),
                               start + staged.offsetOf(row, first));
  }
  return {run, block - first};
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

/// A word that starts with the lane's four codes for one instruction.
Value Unpacker::pickCodes(Value words, int step) {
  if (layout.bits == 8)
    return words;
  const Value low = e.make<vector::ExtractOp>(words, 2 * step),
              high = e.make<vector::ExtractOp>(words, 2 * step + 1);
  return e.make<PickBytesOp>(low, high, e.convert(quad * 0x11 + 0x40, e.getI32Type()));
}

/// A lane's four values of one row and one instruction.
Value Unpacker::widen(Value codes, Scale scale) {
  auto repeated = [&](Value run) { return e.gather(SmallVector<Scale>(4, {run, scale.second})); };
  const bool wideScale = scale.first && getElementTypeOrSelf(scale.first).isF32();
  if (layout.bits == 4 && element.isBF16() && !wideScale) {
    // One fused step takes the bias off and applies the scale, and is exact.
    const Value half = scale.first ? scale.first : e.number(VectorType::get(1, element), 0.5);
    const Value bias = e.make<arith::MulFOp>(half, e.number(half.getType(), -kBias));
    const Value biased = biasedFp4(e, codes, tables), factor = repeated(half);
    return e.make<vector::FMAOp>(biased, factor, repeated(bias));
  }
  const Value bytes =
      e.slice(e.reinterpret(codes, VectorType::get(4, e.getI8Type())), 0, layout.bits / 2);
  if (wideScale)
    return e.round(e.make<arith::MulFOp>(decode(e, bytes, stored), repeated(scale.first)), element);
  const Value values =
      layout.bits == 4 ? halvesOfFp4(e, codes) : e.round(decode(e, bytes, stored), element);
  return scale.first ? e.make<arith::MulFOp>(values, repeated(scale.first)) : values;
}

Values Unpacker::unpack(ArrayRef<Packed> parts) {
  Values fragments;
  for (const Packed &part : parts) {
    for (int step = 0; step < steps; ++step) {
      Values rows;
      for (const int half : {0, 1}) {
        const Value codes = pickCodes(part.words[half], step);
        rows.push_back(widen(
            codes, readScale(placeOf(part, half) + along(axis, 0, step * teams.instruction->k))));
      }
      const Value fragment =
          e.make<vector::ShuffleOp>(rows[0], rows[1], ArrayRef<int64_t>{0, 1, 4, 5, 2, 3, 6, 7});
      fragments.push_back(turned ? turn(fragment) : fragment);
    }
  }
  return fragments;
}

Value gg::tile::prepareScales(Emitter &e, Value bytes, ScaledOp view) {
  const Type scale = getElementTypeOrSelf(view.getScale()),
             data = getElementTypeOrSelf(view.getData());
  auto type = cast<VectorType>(cast<VectorType>(bytes.getType()).clone(e.getBF16Type()));
  if (const Type element = view.getType().getElementType();
      data.getIntOrFloatBitWidth() != 4 || !element.isBF16())
    return e.round(decode(e, bytes, scale), element);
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
