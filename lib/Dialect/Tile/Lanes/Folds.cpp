//===- Folds.cpp - Scales that an instruction's type has no range for -----===//

#include "Folds.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// A pass takes the scales whose exponent is its top, or up to `kSpan` less. The top one is 2^6
/// units.
constexpr int kSpan = 11, kTopOverUnit = 6, kBias = 127, kMantissaBits = 23;
/// The entry of block `j` holds the top of pass `j`, the block's pass, and the count of passes.
constexpr int kOfPass = 1 << 8, kOfCount = 1 << 12;

/// The exponents of a row's scales, and whether each matters.
struct Exponents {
  SmallVector<Int> values;
  SmallVector<Bool> needed;
};

/// Only e8m0's NaN stays in the top. Others reach the sums through the values.
Exponents findExponents(Emitter &e, const RowScales &row, Type stored) {
  const bool powers = isa<Float8E8M0FNUType>(stored);
  const Value scales = powers ? row.stored : decode(e, row.stored, stored);
  Exponents found;
  for (int block = 0; block < cast<VectorType>(scales.getType()).getNumElements(); ++block) {
    const Value scale = e.make<vector::ExtractOp>(scales, block);
    const Bool inside(e, e.make<vector::ExtractOp>(row.inside, block));
    if (powers) {
      found.values.push_back(e(e.make<arith::IndexCastUIOp>(e.getIndexType(), scale).getResult()));
      found.needed.push_back(inside);
      continue;
    }
    const Int size =
        e(e.convert(e.make<arith::AndIOp>(e.bitsAs(scale, e.getI32Type()), e.integer(INT32_MAX)),
                    e.getIndexType()));
    found.values.push_back((size / (1 << kMantissaBits)).min(2 * kBias));
    found.needed.push_back(inside & (size > 0));
  }
  return found;
}

Int findTop(Emitter &e, const Exponents &row) {
  Int top = e(kSpan);
  for (auto [value, needed] : llvm::zip(row.values, row.needed))
    top = top.max(e.select(needed, value, 0));
  return top;
}

Bool anyLane(Emitter &e, Value condition) {
  const Value mask = e.make<BallotOp>(e.getI64Type(), condition);
  return {e, e.make<arith::CmpIOp>(arith::CmpIPredicate::ne, mask, e.integer(0, 64))};
}

/// For each block of each row in turn: the top of its pass, and its entry.
Values dealPasses(Emitter &e, MutableArrayRef<Exponents> rows) {
  const size_t blocks = rows.front().values.size();
  Values dealt(2 * blocks * rows.size(), e(0));
  Int count = e(1);
  for (size_t pass = 0; pass < blocks; ++pass) {
    Bool left = e.truth(false);
    for (auto [number, row] : llvm::enumerate(rows)) {
      const Int top = findTop(e, row);
      Value *own = &dealt[2 * blocks * number];
      own[2 * pass + 1] = top + own[2 * pass + 1];
      for (auto [block, value, needed] : llvm::enumerate(row.values, row.needed)) {
        const Bool taken = needed & (value >= top - kSpan);
        own[2 * block] = e.select(taken | e.truth(pass == 0), top, own[2 * block]);
        own[2 * block + 1] = e.select(taken, int(pass) * kOfPass, 0) + own[2 * block + 1];
        needed = needed & ~taken;
        left = left | needed;
      }
    }
    count = count + e.select(anyLane(e, left), 1, 0);
  }
  for (size_t entry = 1; entry < dealt.size(); entry += 2)
    dealt[entry] = count * kOfCount + dealt[entry];
  return dealt;
}

Value powerOfTwo(Emitter &e, Int biased) { return e.toNumber(biased * (1 << kMantissaBits)); }

} // namespace

Value gg::tile::chooseUnit(Emitter &e, Value scale) {
  const Int exponent = e.toWord(scale) / (1 << kMantissaBits) % (2 * kBias + 2);
  return powerOfTwo(e, exponent.max(kSpan - kTopOverUnit).min(2 * kBias - kTopOverUnit));
}

SmallVector<FoldedRow> gg::tile::foldScales(Emitter &e, ArrayRef<RowScales> rows, Type stored,
                                            Value unit) {
  auto exponents =
      llvm::map_to_vector<0>(rows, [&](auto &row) { return findExponents(e, row, stored); });
  const SmallVector<Exponents, 0> given = exponents;
  Values single;
  Bool spills = e.truth(false);
  for (const Exponents &row : exponents) {
    const Int top = unit ? e.toWord(unit) / (1 << kMantissaBits) + kTopOverUnit : findTop(e, row);
    for (auto [value, needed] : llvm::zip(row.values, row.needed))
      spills = spills |
               (needed & e.make<arith::CmpIOp>(arith::CmpIPredicate::ugt, top - value, e(kSpan)));
    single.append(2 * row.values.size(), top);
  }
  const Values dealt = e.choose(
      anyLane(e, spills), [&] { return dealPasses(e, exponents); }, [&] { return single; });

  SmallVector<FoldedRow> folded;
  const Value *next = dealt.begin();
  for (auto [row, own] : llvm::zip(rows, given)) {
    const bool powers = isa<Float8E8M0FNUType>(stored);
    Values factors, entries;
    for (const Int value : own.values) {
      const Int top = e(*next++);
      factors.push_back(
          e.splat(powerOfTwo(e, (powers ? value : e(kBias)) - top + (kBias + kTopOverUnit)), 1));
      entries.push_back(e.splat(e.convert(*next++, e.getI16Type()), 1));
    }
    Value scales = e.join(factors);
    if (powers)
      scales = e.make<arith::SelectOp>(row.inside, scales, e.number(scales.getType(), 1));
    else
      scales = e.make<arith::MulFOp>(scales, decode(e, row.stored, stored));
    folded.push_back({scales, e.join(entries)});
  }
  return folded;
}

static Int readEntry(Emitter &e, Int address) {
  const Value entry = e.make<SharedLoadOp>(VectorType::get(1, e.getI16Type()), address);
  return e(e.make<arith::IndexCastUIOp>(e.getIndexType(),
                                        e.make<vector::ExtractOp>(entry, 0).getResult())
               .getResult());
}

/// Each half of a tile may have come in a copy of its own.
Int gg::tile::countPasses(Emitter &e, SharedDotOp op) {
  const TeamLayout &teams = *getTeamLayout(op.getType());
  const ScaleLayout layout(op.getScales(teams.rowAxis()));
  const Int start =
      layout.addressOf(e, op.getSlot(), 0) + layout.offsetOf(SharedBuffer::Plane::Passes);
  const Int first = readEntry(e, start),
            second = readEntry(e, start + layout.offsetOf(teams.tile[teams.rowAxis()] / 2, 0));
  return e.shuffle(first.max(second) / kOfCount, 0, true);
}

FoldedPass::FoldedPass(Emitter &e, SharedDotOp op, int row, Int number)
    : e(e), sums(op.getType()), layout(op.getScales(sums.teams.rowAxis())),
      blockDepth(op.getStep() / layout.count), number(number),
      start(layout.addressOf(e, op.getSlot(),
                             e(sums.origin(e)[sums.teams.rowAxis()]) +
                                 row * sums.teams.span(sums.teams.rowAxis())) +
            layout.offsetOf(SharedBuffer::Plane::Passes)) {}

Int FoldedPass::read(int half, Term block) const {
  return readEntry(e, start + layout.offsetOf(8 * half, 0) + e(block) * layout.offsetOf(0, 1));
}

std::array<Value, 2> FoldedPass::readUnits() const {
  auto unitOf = [&](int half) {
    const Int top = read(half, number) % kOfPass;
    return e.toNumber(
        e.select(top > 2 * kBias, INT32_MAX, (top - kTopOverUnit) * (1 << kMantissaBits)));
  };
  return {unitOf(0), unitOf(1)};
}

/// A fragment's words lie in the lane's two rows in turn.
Value FoldedPass::mask(Value fragment, int k) const {
  Values kept;
  for (const int half : {0, 1})
    kept.push_back((read(half, k / blockDepth) % kOfCount / kOfPass).is(number));
  const auto type = VectorType::get(4, e.getI32Type());
  const Value condition = e.make<vector::FromElementsOp>(
      VectorType::get(4, e.getI1Type()), Values{kept[0], kept[1], kept[0], kept[1]});
  return e.reinterpret(
      e.make<arith::SelectOp>(condition, e.reinterpret(fragment, type), e.number(type, 0)),
      fragment.getType());
}
