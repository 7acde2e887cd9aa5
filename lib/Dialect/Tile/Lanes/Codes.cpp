//===- Codes.cpp - From packed codes to the values of an instruction ------===//

#include "Codes.h"

#include "gg/Target/Staging.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// The middle of the least binade of bf16 that holds all doubled values on either side.
constexpr int kBias = 48, kUpperByte = 0x42, kStepsInOne = 4;

/// The mantissas of `kBias` plus or minus twice each magnitude, four to a word. The negative ones
/// are in the order of the codes' complements.
std::array<int, 2> listMantissas(int sign) {
  constexpr int kDoubled[] = {0, 1, 2, 3, 4, 6, 8, 12}, kMiddle = kBias - 32;
  std::array<int, 2> table = {};
  for (int index = 0; index < 8; ++index)
    table[index / 4] |= (kMiddle + sign * kDoubled[sign > 0 ? index : 7 - index]) * kStepsInOne
                        << index % 4 * 8;
  return table;
}

/// Look-ups keep the integer unit busy, and a multiply-add runs beside it.
Value complement(Emitter &e, Value word, Value minusOne) {
  return e.make<arith::AddIOp>(e.make<arith::MulIOp>(word, minusOne), e.integer(-1));
}

/// Four FP4 codes as bf16 values of `kBias` plus twice their own. The codes themselves select the
/// mantissas. A selector's sign bit turns the look-up of a small byte into zero, so one table
/// serves positive codes and another the negative ones. `starts` are the tables' first words.
Value biasedFp4(Emitter &e, Value codes, ArrayRef<Value> starts, Value minusOne) {
  const Value positive = e.make<PickBytesOp>(starts[0], e.integer(listMantissas(1)[1]), codes);
  const Value flipped = complement(e, codes, minusOne);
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
  return spreadToHalves(e, upper);
}

int headroomOfInt4(Type element) {
  return element.isBF16() ? kInt4HeadroomOfBf16 : kInt4HeadroomOfF16;
}

/// Bytes as the exponents of bf16. Left to itself, LLVM takes a word apart byte by byte.
Value moveToExponents(Emitter &e, Value bytes) {
  const auto type = cast<VectorType>(bytes.getType()).clone(e.getI16Type());
  if (type.getNumElements() % 4 != 0)
    return e.bitsAs(e.make<arith::ShLIOp>(e.make<arith::ExtUIOp>(type, bytes), e.number(type, 7)),
                    e.getBF16Type());
  Values pairs;
  for (int first = 0; first < type.getNumElements(); first += 4)
    for (const int selector : {0x4140, 0x4342}) {
      const Value word = e.reinterpret(e.slice(bytes, first, 4), e.getI32Type());
      const Value spread = e.make<PickBytesOp>(word, e.integer(0), e.integer(selector));
      pairs.push_back(e.reinterpret(e.make<arith::ShLIOp>(spread, e.integer(7)),
                                    VectorType::get(2, e.getBF16Type())));
    }
  return e.join(pairs);
}

bool isWide(Entry scale) { return scale.first && getElementTypeOrSelf(scale.first).isF32(); }

} // namespace

Value gg::tile::spreadToHalves(Emitter &e, Value upper) {
  Values pairs;
  for (const int selector : {0x1404, 0x3424})
    pairs.push_back(e.reinterpret(e.make<PickBytesOp>(upper, e.integer(0), e.integer(selector)),
                                  VectorType::get(2, e.getF16Type())));
  return e.join(pairs);
}

Widener::Widener(Emitter &e, SharedDotOp op, Type stored, Type element, Int quad)
    : e(e), stored(stored), element(element), quad(quad) {
  if (stored.getIntOrFloatBitWidth() > 4)
    return;
  // Hide that these are constants: ptxas would copy them to each lane's registers for each use.
  const OpBuilder::InsertionGuard guard(e);
  if (auto loop = dyn_cast<scf::ForOp>(op->getParentOp()))
    e.setInsertionPoint(loop);
  const Int lane = e.id(IdKind::Lane);
  auto hide = [&](int word) {
    return e.convert(e.shuffle(e.select(lane < 2, word, 0), lane % 2, false), e.getI32Type());
  };
  if (stored.isInteger()) {
    // The largest power of two, and a sixteenth of it for the upper nibble.
    nibbleFactors = hide(element.isBF16() ? 0x7d007f00 : 0x68007800);
    return;
  }
  minusOne = hide(-1);
  if (element.isBF16())
    tables = {hide(listMantissas(1)[0]), hide(listMantissas(-1)[0])};
}

Value Widener::repeat(Entry entry) { return e.gather(SmallVector<Entry>(4, entry)); }

Value Widener::scaleValues(Value values, const BlockScale &block) {
  if (!block.scale.first)
    return values;
  if (!block.rest.first)
    return e.make<arith::MulFOp>(values, repeat(block.scale));
  const Value small = e.make<arith::MulFOp>(values, repeat(block.rest));
  return e.make<vector::FMAOp>(values, repeat(block.scale), small);
}

Value Widener::scaleInF32(Value bytes, Entry scale) {
  return e.round(e.make<arith::MulFOp>(decode(e, bytes, stored), repeat(scale)), element);
}

Value Widener::ofFp8(Value bytes, const BlockScale &block) {
  return isWide(block.scale) ? scaleInF32(bytes, block.scale)
                             : scaleValues(e.round(decode(e, bytes, stored), element), block);
}

Value Widener::ofFp4(Value low, Value high, const BlockScale &block) {
  const Value codes = e.make<PickBytesOp>(low, high, e.convert(quad * 0x11 + 0x40, e.getI32Type()));
  if (isWide(block.scale))
    return scaleInF32(e.slice(e.reinterpret(codes, VectorType::get(4, e.getI8Type())), 0, 2),
                      block.scale);
  if (!element.isBF16())
    return scaleValues(halvesOfFp4(e, codes), block);
  // One fused step takes the bias off and applies the scale, and is exact.
  const auto [run, index] = block.scale;
  const Value half = run ? run : e.number(VectorType::get(1, element), 0.5);
  const Value bias = e.make<arith::MulFOp>(half, e.number(half.getType(), -kBias));
  const Value biased = biasedFp4(e, codes, tables, minusOne), factor = repeat({half, index});
  return e.make<vector::FMAOp>(biased, factor, repeat({bias, index}));
}

/// Each half of a word gets the lane's byte, and keeps one nibble where it lies. Up to 255, the
/// bits of a float count its least steps.
Value Widener::ofInt4(Value low, Value high, const BlockScale &block) {
  const auto pair = VectorType::get(2, element);
  const Value selector = e.convert(quad * 0x101, e.getI32Type());
  Values pairs;
  for (const Value word : {low, high})
    pairs.push_back(e.reinterpret(
        e.make<arith::AndIOp>(e.make<PickBytesOp>(word, word, selector), e.integer(0x00f0000f)),
        pair));
  const Value factors = e.join(Values(2, e.reinterpret(nibbleFactors, pair)));
  const Value zero = block.zero.first ? repeat(block.zero)
                                      : e.number(factors.getType(),
                                                 std::ldexp(-kUsualZero, -headroomOfInt4(element)));
  return scaleValues(e.make<vector::FMAOp>(e.join(pairs), factors, zero), block);
}

/// The codes select from tables of their own e4m3, to whose exponents the scale's is added. A
/// selector's sign bit turns the look-up of a small byte into zero. So one table serves positive
/// codes, and another holds half the bytes of the negative ones, in the order of their complements.
Value Widener::bytesOfFp4(Value low, Value high, const BlockScale &block, Term next) {
  // The upper byte of an f16 is four times its exponent, which is 9 more than the e4m3's of 0.5.
  constexpr uint32_t kExcess = 4 * 9;
  constexpr uint32_t kSteps[] = {0x01010100, 0x01010101}, kLeast[] = {0x06040000, 0x0e0c0a08};
  const auto [run, index] = block.scale;
  const Value pair = e.reinterpret(cast<VectorType>(run.getType()).getNumElements() == 1
                                       ? e.join({run, run})
                                       : e.slice(run, index / 2 * 2, 2),
                                   e.getI32Type());
  const Value own = e.convert((e(next) + index % 2) * 2 + 0x4441, e.getI32Type());
  const Value power = e.make<PickBytesOp>(pair, e.integer(0), own);
  auto lookUp = [&](Value selector, bool negative) -> Value {
    const uint32_t times = negative ? 1 : 2, signs = negative ? 0x40404040 : 0;
    Values table;
    for (const int index : {0, 1}) {
      const uint32_t step = negative ? llvm::byteswap(kSteps[1 - index]) : kSteps[index],
                     least = negative ? llvm::byteswap(kLeast[1 - index]) : kLeast[index];
      table.push_back(e.createOrFold<arith::AddIOp>(
          e.createOrFold<arith::MulIOp>(power, e.integer(times * step)),
          e.integer(int32_t(times * (least - kExcess * step) + signs))));
    }
    return e.make<PickBytesOp>(table[0], table[1], selector);
  };
  Values words;
  for (const Value codes : {low, high}) {
    // The tables give the multiplier work too, so the two units take turns.
    const Value negative =
        lookUp(complement(e, codes, words.empty() ? minusOne : e.integer(-1)), true);
    const Value word =
        e.make<arith::AddIOp>(lookUp(codes, false), e.make<arith::MulIOp>(negative, e.integer(2)));
    words.push_back(e.reinterpret(word, VectorType::get(4, e.getI8Type())));
  }
  return e.join(words);
}

Value gg::tile::prepareZeros(Emitter &e, Value bytes, Type element) {
  const auto type = cast<VectorType>(bytes.getType()).clone(e.getF32Type());
  return e.round(e.make<arith::MulFOp>(e.make<arith::UIToFPOp>(type, bytes),
                                       e.number(type, std::ldexp(-1, -headroomOfInt4(element)))),
                 element);
}

Value gg::tile::prepareScales(Emitter &e, Value bytes, ScaledOp view) {
  const Type scale = getElementTypeOrSelf(view.getScale()),
             data = getElementTypeOrSelf(view.getData());
  auto type = cast<VectorType>(cast<VectorType>(bytes.getType()).clone(e.getBF16Type()));
  if (const Type element = view.getType().getElementType();
      !isa<Float4E2M1FNType>(data) || !element.isBF16())
    return e.round(decode(e, bytes, scale), element);
  Value values;
  if (isa<Float8E8M0FNUType>(scale)) {
    // A code is an exponent, and the least a subnormal. The NaN becomes infinite, which the bias
    // turns back into NaN.
    values =
        e.make<arith::MaxNumFOp>(moveToExponents(e, bytes), e.number(type, std::ldexp(1.0, -127)));
  } else {
    values = e.round(decode(e, bytes, scale), e.getBF16Type());
  }
  return e.make<arith::MulFOp>(values, e.number(type, 0.5 / (1 << view.getHeadroom())));
}
