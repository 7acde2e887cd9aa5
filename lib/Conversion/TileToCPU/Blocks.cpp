//===- Blocks.cpp - Products of blocks, with AMX and without --------------===//

#include "X86.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

constexpr int kWordBytes = 4;

/// A matrix of words in scratch memory.
struct Matrix {
  /// A, B or the product, by its place among the pitches.
  Matrix(KernelLowering &lowering, BlockMmaOp op, int index)
      : lowering(lowering), address(std::array{op.getA(), op.getB(), op.getProduct()}[index]),
        pitch(op.getPitches()[index]) {}

  Value pointerTo(Term row, Term column) const {
    Emitter &e = lowering.e;
    return lowering.sharedPointer(e(row) * pitch + e(column) * kWordBytes + address);
  }

  KernelLowering &lowering;
  Value address;
  int pitch;
};

} // namespace

SmallVector<int8_t> gg::describeAmxRegisters() {
  constexpr int kBytes = 64, kRegisters = 8, kWidths = 16, kHeights = 48;
  SmallVector<int8_t> layout(kBytes);
  layout[0] = 1; // The palette.
  for (int index = 0; index < kRegisters; ++index) {
    layout[kWidths + 2 * index] = kBlockSide * kWordBytes;
    layout[kHeights + index] = kBlockSide;
  }
  return layout;
}

/// Of the eight registers, four hold sums, two A and two B.
void gg::multiplyWithAmx(KernelLowering &lowering, BlockMmaOp op) {
  constexpr int kFirstA = 4, kFirstB = 6;
  Emitter &e = lowering.e;
  const Matrix a(lowering, op, 0), b(lowering, op, 1), product(lowering, op, 2);
  const int down = int(op.getRows()) / kBlockSide, across = int(op.getColumns()) / kBlockSide;
  auto name = [&](int number) { return e.integer(number, 8); };
  auto move = [&](StringRef how, int number, const Matrix &matrix, Term row, Term column) {
    callX86(e, how, {}, {name(number), matrix.pointerTo(row, column), e.integer(matrix.pitch, 64)});
  };
  for (int index = 0; index < down * across; ++index)
    callX86(e, "tilezero", {}, name(index));
  e.loop(0, op.getWords(), kBlockSide, [&](Int word) {
    for (int index = 0; index < down * across; ++index) {
      const int row = index / across, column = index % across;
      if (column == 0)
        move("tileloadd64", kFirstA + row, a, row * kBlockSide, word);
      if (row == 0)
        move("tileloadd64", kFirstB + column, b, word, column * kBlockSide);
      callX86(e, "tdpbf16ps", {}, {name(index), name(kFirstA + row), name(kFirstB + column)});
    }
  });
  for (int index = 0; index < down * across; ++index)
    move("tilestored64", index, product, index / across * kBlockSide, index % across * kBlockSide);
}

/// It flushes what AMX does, so that a kernel which is right here is right there.
void gg::multiplyWithoutAmx(KernelLowering &lowering, BlockMmaOp op) {
  Emitter &e = lowering.e;
  const Matrix a(lowering, op, 0), b(lowering, op, 1), product(lowering, op, 2);
  const auto words = VectorType::get(kBlockSide, e.getI32Type()),
             values = VectorType::get(kBlockSide, e.getF32Type());
  auto flush = [&](Value value) -> Value {
    const Value exponent =
        e.make<arith::AndIOp>(e.bitsAs(value, e.getI32Type()), e.number(words, 0x7f800000));
    const Value subnormal =
        e.make<arith::CmpIOp>(arith::CmpIPredicate::eq, exponent, e.number(words, 0));
    return e.make<arith::SelectOp>(subnormal, e.number(values, 0), value);
  };
  auto halfOf = [&](Value pairs, bool upper) {
    const Value bits = upper ? Value(e.make<arith::AndIOp>(pairs, e.number(words, -0x10000)))
                             : e.make<arith::ShLIOp>(pairs, e.number(words, 16));
    return flush(e.bitsAs(bits, e.getF32Type()));
  };
  e.loop(0, int(op.getRows()), 1, [&](Int row) {
    e.loop(0, int(op.getColumns()), kBlockSide, [&](Int column) {
      const Values sums =
          e.loop(0, op.getWords(), 1, {e.number(values, 0)}, [&](Int word, ValueRange partial) {
            const Value left =
                e.splat(e.make<LLVM::LoadOp>(e.getI32Type(), a.pointerTo(row, word)), kBlockSide);
            const Value right = e.make<LLVM::LoadOp>(words, b.pointerTo(word, column), kWordBytes);
            Value sum = partial[0];
            for (const bool upper : {false, true}) {
              const Value factor = halfOf(left, upper);
              sum = flush(e.make<vector::FMAOp>(factor, halfOf(right, upper), sum));
            }
            return Values{sum};
          });
      e.make<LLVM::StoreOp>(sums[0], product.pointerTo(row, column), kWordBytes);
    });
  });
}
