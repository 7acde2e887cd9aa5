//===- Codes.cpp - From FP8 and FP4 to f32, in few instructions -----------===//
//
// With one token, unpacking the weights is most of the work.
//
//===----------------------------------------------------------------------===//

#include "X86.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// The FP4 codes in 16 bytes, and the values that a code of FP4 and one of 8 bits can have.
constexpr int kCodes = 32, kValues = 16, kByteValues = 256;

/// As an f32.
APFloat valueOf(const llvm::fltSemantics &semantics, int code) {
  APFloat value(semantics, APInt(APFloat::semanticsSizeInBits(semantics), code));
  bool inexact = false;
  value.convert(APFloat::IEEEsingle(), APFloat::rmNearestTiesToEven, &inexact);
  return value;
}

APFloat valueOf(DecodeOp op, int code) {
  return valueOf(cast<FloatType>(op.getElement()).getFloatSemantics(), code);
}

uint32_t bitsOfFp4(int code) {
  return valueOf(APFloat::Float4E2M1FN(), code).bitcastToAPInt().getZExtValue();
}

Value tabulate(Emitter &e, int length, unsigned bits, function_ref<uint32_t(int)> entry) {
  const auto values =
      llvm::map_to_vector(llvm::seq(length), [&](int index) { return APInt(bits, entry(index)); });
  return e.make<arith::ConstantOp>(
      DenseElementsAttr::get(VectorType::get(length, e.getIntegerType(bits)), values));
}

Value shuffle(Emitter &e, Value one, Value other, int length, function_ref<int(int)> source) {
  return e.make<vector::ShuffleOp>(
      one, other, llvm::to_vector_of<int64_t>(llvm::map_range(llvm::seq(length), source)));
}

Value concatenate(Emitter &e, Value one, Value other) { return e.join({one, other}); }

/// One register holds all sixteen values, and a permutation reads only four bits of an index.
Value permuteWords(Emitter &e, Value bytes) {
  constexpr int kLanes = 16;
  const Value words = e.reinterpret(bytes, VectorType::get(4, e.getI32Type()));
  const Value table = e.bitsAs(tabulate(e, kLanes, 32, bitsOfFp4), e.getF32Type());
  const Value shifts = tabulate(e, kLanes, 32, [](int lane) { return lane % 8 * 4; });
  auto half = [&](int first) {
    const Value spread =
        shuffle(e, words, words, kLanes, [&](int lane) { return first + lane / 8; });
    return callX86(e, "avx512.permvar.sf.512", table.getType(),
                   {table, e.make<arith::ShRUIOp>(spread, shifts)});
  };
  const Value first = half(0);
  return concatenate(e, first, half(2));
}

/// The low bytes of the bf16 that the codes stand for, and then the high ones. They are exact for a
/// scale of 8 bits.
SmallVector<int8_t> tabulateBytes(const APFloat &scale) {
  SmallVector<int8_t> bytes(2 * kValues);
  for (int code = 0; code < kValues; ++code) {
    const uint64_t bits =
        (valueOf(APFloat::Float4E2M1FN(), code) * scale).bitcastToAPInt().getZExtValue();
    bytes[code] = int8_t(bits >> 16);
    bytes[kValues + code] = int8_t(bits >> 24);
  }
  return bytes;
}

/// Looks up both bytes of each code's bf16 in such a table. A register's halves cannot reach each
/// other cheaply, so the codes first go to the places from which the later steps leave them in
/// order.
Value shuffleBytes(Emitter &e, Value bytes, Value lowBytes, Value highBytes) {
  const auto halves = VectorType::get(kCodes / 2, e.getI16Type()),
             words = VectorType::get(kCodes / 4, e.getI32Type());
  // One load fills both halves, unless LLVM merges this shuffle with the next.
  const Value once = e.reinterpret(bytes, VectorType::get(4, e.getI32Type()));
  const Value both = e.reinterpret(hideFromLlvm(e, concatenate(e, once, once), "x"),
                                   VectorType::get(kCodes, e.getI8Type()));
  auto lookUp = [&](Value table, Value indices) {
    return callX86(e, "avx2.pshuf.b", both.getType(), {table, indices});
  };
  // Byte `at` becomes lane 4 * (at / 16) + at % 8 / 2 of result 2 * (at % 16 / 8) + at % 2.
  const Value placed =
      e.reinterpret(lookUp(both, tabulate(e, kCodes, 8,
                                          [](int at) {
                                            const int result = at % 16 / 8 * 2 + at % 2;
                                            return 4 * result + at / 16 * 2 + at % 8 / 4;
                                          })),
                    halves);
  const Value odd = e.make<arith::ShRUIOp>(placed, e.number(halves, 4));
  const Value nibbles =
      shuffle(e, placed, odd, kCodes / 2, [](int at) { return at + at % 2 * kCodes / 2; });
  const Value codes =
      e.reinterpret(e.make<arith::AndIOp>(nibbles, e.number(halves, 0x0f0f)), both.getType());
  const Value low = lookUp(concatenate(e, lowBytes, lowBytes), codes),
              high = lookUp(concatenate(e, highBytes, highBytes), codes);
  auto twoResults = [&](int first) {
    const Value pairs = e.reinterpret(
        shuffle(e, low, high, kCodes,
                [&](int at) { return at % 2 * kCodes + at / 16 * 16 + first + at % 16 / 2; }),
        words);
    const Value even = e.make<arith::ShLIOp>(pairs, e.number(words, 16));
    return concatenate(e, even, e.make<arith::AndIOp>(pairs, e.number(words, -0x10000)));
  };
  const Value first = twoResults(0);
  return e.bitsAs(concatenate(e, first, twoResults(8)), e.getF32Type());
}

/// As in Decode.cpp, a code becomes the f16 of a 256th of its value. Extending its sign also sets
/// the exponent's top bit. Only NaN's seven ones carry into that, and so leave it set.
Value widenE4m3(Emitter &e, DecodeOp op) {
  const VectorType type = op.getType().clone(e.getI16Type());
  const Value moved =
      e.make<arith::ShLIOp>(e.make<arith::ExtSIOp>(type, op.getBytes()), e.number(type, 7));
  const Value carried = e.make<arith::AddIOp>(moved, e.number(type, 1 << 7));
  const Value half =
      e.make<arith::XOrIOp>(moved, e.make<arith::AndIOp>(carried, e.number(type, 1 << 14)));
  const Value small = e.round(e.bitsAs(half, e.getF16Type()), e.getF32Type());
  return e.make<arith::MulFOp>(small, e.number(op.getType(), 256));
}

bool isRunOfFp4(DecodeOp op) {
  return isa<Float4E2M1FNType>(op.getElement()) && op.getType().getNumElements() == kCodes;
}

} // namespace

bool Decoder::shufflesBytes(DecodeOp op) const {
  return isRunOfFp4(op) && extensions.contains("avx2") && !extensions.contains("avx512bw");
}

Value Decoder::findEntry(Value table, DecodeOp scale, int bytes) {
  const Value code =
      e.make<arith::ExtUIOp>(e.getI64Type(), lowering.bitcast(scale.getBytes(), e.getI8Type()));
  return lowering.offsetBy(table, e.make<arith::MulIOp>(code, e.integer(bytes, 64)));
}

void Decoder::foldScales() {
  const OpBuilder::InsertionGuard guard(e);
  for (arith::MulFOp op : collect<arith::MulFOp>(lowering.kernel)) {
    auto codes = op.getLhs().getDefiningOp<DecodeOp>();
    auto repeated = op.getRhs().getDefiningOp<vector::ShuffleOp>();
    auto scale = repeated ? repeated.getV1().getDefiningOp<DecodeOp>() : DecodeOp();
    if (!codes || !shufflesBytes(codes) || !scale || scale.getType().getNumElements() != 1 ||
        repeated.getV2() != repeated.getV1())
      continue;
    Value &table = products[scale.getElement()];
    if (!table) {
      SmallVector<int8_t> all;
      for (int code = 0; code < kByteValues; ++code)
        all.append(tabulateBytes(valueOf(scale, code)));
      table = declareTable(lowering, "products", e.getI8Type(), ArrayRef(all));
    }
    e.setInsertionPoint(op);
    const Value entry = findEntry(table, scale, 2 * kValues);
    const auto type = VectorType::get(kValues, e.getI8Type());
    const Value low = e.make<LLVM::LoadOp>(type, entry),
                high = e.make<LLVM::LoadOp>(type, lowering.offsetBy(entry, e.integer(kValues, 64)));
    replace(op, shuffleBytes(e, codes.getBytes(), low, high));
    if (codes->use_empty())
      codes.erase();
  }
}

/// A single byte is most often a scale. From a table it reaches all lanes by one load.
Value Decoder::lookUpOne(DecodeOp op) {
  Value &table = values[op.getElement()];
  if (!table) {
    const auto all =
        llvm::map_to_vector(llvm::seq(kByteValues), [&](int code) { return valueOf(op, code); });
    table = declareTable(lowering, "values", e.getF32Type(), ArrayRef(all));
  }
  return e.splat(e.make<LLVM::LoadOp>(e.getF32Type(), findEntry(table, op, sizeof(float))), 1);
}

Value Decoder::decode(DecodeOp op) {
  if (op.getType().getNumElements() == 1)
    return lookUpOne(op);
  if (isa<Float8E4M3FNType>(op.getElement()))
    return widenE4m3(e, op);
  if (shufflesBytes(op)) {
    const SmallVector<int8_t> table = tabulateBytes(APFloat(1.0F));
    auto half = [&](int first) {
      return tabulate(e, kValues, 8, [&](int code) { return uint8_t(table[first + code]); });
    };
    const Value low = half(0);
    return shuffleBytes(e, op.getBytes(), low, half(kValues));
  }
  if (isRunOfFp4(op) && extensions.contains("avx512bw"))
    return permuteWords(e, op.getBytes());
  return expandDecode(e, op);
}
