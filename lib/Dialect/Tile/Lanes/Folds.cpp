//===- Folds.cpp - Scales that an instruction's type has no range for -----===//

#include "Folds.h"

#include "Codes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <list>

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// A pass takes the scales whose exponent is its top, or up to `kSpan` less. The top one is 2^6
/// units.
constexpr int kSpan = 11, kTopOverUnit = 6, kBias = 127, kMantissaBits = 23;
/// The entry of block `j` holds the top of pass `j`, the block's pass, and the count of passes.
constexpr int kOfPass = 1 << 8, kOfCount = 1 << 12;

Value powerOfTwo(Emitter &e, Int biased) { return e.toNumber(biased * (1 << kMantissaBits)); }

Bool anyLane(Emitter &e, Value condition) {
  const Value mask = e.make<BallotOp>(e.getI64Type(), condition);
  return {e, e.make<arith::CmpIOp>(arith::CmpIPredicate::ne, mask, e.integer(0, 64))};
}

/// A run's scales, each with its exponent and the pass that takes it.
class Blocks {
public:
  /// Only e8m0's NaN stays in the top. Others reach the sums through the values.
  Blocks(Emitter &e, const ScaleRun &run, Type stored)
      : e(e), powers(isa<Float8E8M0FNUType>(stored)) {
    scales = powers ? run.stored : decode(e, run.stored, stored);
    auto widen = [&](Value bits) {
      return e(e.make<arith::IndexCastUIOp>(e.getIndexType(), bits).getResult());
    };
    for (int index = 0; index < cast<VectorType>(scales.getType()).getNumElements(); ++index) {
      const Value scale = e.make<vector::ExtractOp>(scales, index);
      const Bool inside = widen(e.make<vector::ExtractOp>(run.inside, index)) > 0;
      if (powers) {
        all.push_back({widen(scale), inside, inside, e(0), e(0)});
        continue;
      }
      const Int size =
          widen(e.make<arith::AndIOp>(e.bitsAs(scale, e.getI32Type()), e.integer(INT32_MAX)));
      all.push_back(
          {(size / (1 << kMantissaBits)).min(2 * kBias), inside, inside & (size > 0), e(0), e(0)});
    }
  }

  size_t size() const { return all.size(); }

  /// Gives the next pass the largest scales that are left. It tells whether any remain.
  Bool deal(int pass) {
    Int top = e(kSpan);
    for (const Block &block : all)
      top = top.max(e.select(block.left, block.exponent, 0));
    all[pass].entry = all[pass].entry + top;
    Bool remain = e.truth(false);
    for (Block &block : all) {
      const Bool taken = block.left & (block.exponent >= top - kSpan);
      block.top = pass == 0 ? top : e.select(taken, top, block.top);
      block.entry = block.entry + e.select(taken, pass * kOfPass, 0);
      block.left = block.left & ~taken;
      remain = remain | block.left;
    }
    return remain;
  }

  /// A later pass that has no block still needs a finite unit.
  void write(size_t number, Int passes, int dealt, FoldWriter writer) {
    Values factors, entries;
    for (auto [index, block] : llvm::enumerate(all)) {
      const Int over = powers ? e.select(block.inside, block.exponent, block.top) : e(kBias);
      factors.push_back(e.splat(powerOfTwo(e, over - block.top + (kBias + kTopOverUnit)), 1));
      const Int entry = passes * kOfCount + block.entry + (int(index) < dealt ? 0 : kBias);
      entries.push_back(e.splat(e.convert(entry, e.getI16Type()), 1));
    }
    const Value joined = e.join(factors);
    writer(number, powers ? joined : e.make<arith::MulFOp>(joined, scales), e.join(entries));
  }

private:
  struct Block {
    Int exponent;
    Bool inside, left;
    Int top, entry;
  };

  Emitter &e;
  const bool powers;
  Value scales;
  SmallVector<Block, 4> all;
};

/// The first run comes last, so that its entries have the count of them all.
void writeInPasses(Emitter &e, ArrayRef<ScaleRun> runs, Type stored, FoldWriter write) {
  Int passes = e(1);
  for (size_t number = runs.size(); number-- > 0;) {
    Blocks blocks(e, runs[number], stored);
    for (int pass = 0; pass < int(blocks.size()); ++pass)
      passes = passes.max(e.select(anyLane(e, blocks.deal(pass)), pass + 2, 0));
    blocks.write(number, passes, int(blocks.size()), write);
  }
}

/// The usual case of MXFP4, four scales at a time: all lie below one top, by `kSpan` at most.
void foldWords(Emitter &e, ArrayRef<ScaleRun> runs, Type stored, Value unit, FoldWriter write) {
  const Type word = e.getI32Type();
  auto each = [&](uint32_t byte) { return e.integer(int32_t(byte * 0x01010101U)); };
  const Int top = e.toWord(unit) / (1 << kMantissaBits) + kTopOverUnit;
  const Value tops = e.make<arith::MulIOp>(e.convert(top, word), each(1));
  Values distances;
  Value far = e.integer(0);
  for (const ScaleRun &run : runs) {
    const Value inside = e.reinterpret(run.inside, word);
    const Value distance =
        e.make<arith::SubIOp>(e.make<arith::AndIOp>(tops, inside),
                              e.make<arith::AndIOp>(e.reinterpret(run.stored, word), inside));
    far = e.make<arith::OrIOp>(
        far, e.make<arith::OrIOp>(distance, e.make<arith::AddIOp>(distance, each(15 - kSpan))));
    distances.push_back(distance);
  }
  const Value spills = e.make<arith::CmpIOp>(arith::CmpIPredicate::ne,
                                             e.make<arith::AndIOp>(far, each(0xf0)), e.integer(0));
  e.when(
      anyLane(e, spills), [&] { writeInPasses(e, runs, stored, write); },
      [&] {
        // The upper byte of an f16 is four times its exponent.
        constexpr int kTopExponent = 15 + kTopOverUnit;
        for (auto [number, distance] : llvm::enumerate(distances)) {
          const Value bytes = e.make<arith::SubIOp>(each(4 * kTopExponent),
                                                    e.make<arith::MulIOp>(distance, e.integer(4)));
          write(number, spreadToHalves(e, bytes), e.splat(e.convert(top, e.getI16Type()), 4));
        }
      });
}

} // namespace

Value gg::tile::chooseUnit(Emitter &e, Value scale) {
  const Int exponent = e.toWord(scale) / (1 << kMantissaBits) % (2 * kBias + 2);
  return powerOfTwo(e, exponent.max(kSpan - kTopOverUnit).min(2 * kBias - kTopOverUnit));
}

void gg::tile::foldScales(Emitter &e, ArrayRef<ScaleRun> runs, Type stored, Value unit,
                          FoldWriter write) {
  if (unit && isa<Float8E8M0FNUType>(stored) &&
      cast<VectorType>(runs.front().stored.getType()).getNumElements() == 4)
    return foldWords(e, runs, stored, unit, write);
  std::list<Blocks> all;
  Bool spills = e.truth(bool(unit));
  for (const ScaleRun &run : runs)
    spills = spills | all.emplace_back(e, run, stored).deal(0);
  e.when(
      anyLane(e, spills), [&] { writeInPasses(e, runs, stored, write); },
      [&] {
        for (auto [number, blocks] : llvm::enumerate(all))
          blocks.write(number, e(0), 1, write);
      });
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
      blockDepth(op.getStep() / layout.count), dealt(op.getDealt()), number(number),
      start(layout.addressOf(e, op.getSlot(),
                             e(sums.origin(e)[sums.teams.rowAxis()]) +
                                 row * sums.teams.span(sums.teams.rowAxis())) +
            layout.offsetOf(SharedBuffer::Plane::Passes)) {}

Int FoldedPass::read(int half, Term block) const {
  return readEntry(e, start + layout.offsetOf(8 * half, 0) + e(block) * layout.offsetOf(0, 1));
}

std::array<Value, 2> FoldedPass::readUnits(int k) const {
  auto unitOf = [&](int half) {
    const Int top = read(half, number + k / blockDepth) % kOfPass;
    return e.toNumber(
        e.select(top > 2 * kBias, INT32_MAX, (top - kTopOverUnit) * (1 << kMantissaBits)));
  };
  return {unitOf(0), unitOf(1)};
}

/// A fragment's words lie in the lane's two rows in turn.
Value FoldedPass::mask(Value fragment, int k) const {
  const Int block =
      dealt ? laneInTeam(e, sums.teams) % 4 / 2 + k / kDealtDepth * 2 : e(k / blockDepth);
  Values kept;
  for (const int half : {0, 1})
    kept.push_back((read(half, block) % kOfCount / kOfPass).is(number));
  const auto type = VectorType::get(4, e.getI32Type());
  const Value condition = e.make<vector::FromElementsOp>(
      VectorType::get(4, e.getI1Type()), Values{kept[0], kept[1], kept[0], kept[1]});
  return e.reinterpret(
      e.make<arith::SelectOp>(condition, e.reinterpret(fragment, type), e.number(type, 0)),
      fragment.getType());
}
