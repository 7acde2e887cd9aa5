//===- Dots.cpp - From a dot on a slot to matrix instructions -------------===//

#include "Distribute.h"
#include "Folds.h"
#include "Fragments.h"
#include "Scales.h"
#include "Unpack.h"
#include "gg/Target/Registers.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// The k of a slot that are multiplied. Where it unpacks, only a constant depth shortens that.
int measureStep(SharedDotOp op) {
  const int64_t depth =
      op.unpacks() && op.getDepth() ? getConstantIntValue(op.getDepth()).value_or(0) : 0;
  if (depth <= 0 || depth >= op.getStep())
    return op.getStep();
  const int unit = op.promotes() ? kPromotionDepth : kSwizzleBytes / 2;
  return std::min(op.getStep(), int(llvm::alignTo(depth, unit)));
}

class Multiplier {
public:
  Multiplier(SharedDotOp op)
      : e(op), op(op), teams(*getTeamLayout(op.getType())), layout(op.getType()),
        rows(teams.rowAxis()), columns(1 - rows), step(measureStep(op)),
        sums(layout.unwrap(e, op.getSums())) {}

  void run() {
    if (op.getProducts())
      promote(layout.unwrap(e, op.getProducts()));
    else if (teams.instruction->isAsynchronous())
      op.folds()      ? promoteInPasses()
      : op.promotes() ? promoteInSharedMemory()
                      : multiplyInSharedMemory();
    else if (op.promotes())
      promoteInRegisters();
    else
      multiplyInRegisters(sums);
    replace(op, wrapPieces(e, op.getType(), sums));
  }

private:
  void multiplyInRegisters(Values &pieces) {
    FragmentReader a(e, op, rows, layout.count(rows)), b(e, op, columns, layout.count(columns));
    for (int k = 0; k < op.getStep(); k += teams.depth()) {
      const Values left = a.read(k), right = b.read(k);
      const Values leftScales = a.readScales(k), rightScales = b.readScales(k);
      if (op.getAlternates()) {
        if (k + teams.depth() == op.getStep())
          e.make<AwaitCopiesOp>(0);
        e.make<PhaseOp>(/*multiplies=*/true);
      }
      for (int issue = 0; issue < teams.depth() / teams.instruction->k; ++issue) {
        for (const Offset at : layout.positions()) {
          Value &sum = pieces[layout.indexOf(at)];
          const Value first = a.part(left[at[rows]], issue);
          sum = e.make<MmaOp>(teams.instruction, first, b.part(right[at[columns]], issue), sum,
                              leftScales[at[rows]], rightScales[at[columns]]);
        }
      }
      if (op.getAlternates())
        e.make<PhaseOp>(/*multiplies=*/false);
    }
  }

  void promoteInRegisters() {
    Values products(sums.size(), e.number(sums.front().getType(), 0));
    multiplyInRegisters(products);
    promote(products);
  }

  void promote(const Values &products) {
    Promoter promoter(e, op, layout);
    for (auto [at, part, sum] : llvm::zip(layout.positions(), products, sums))
      sum = promoter.add(at, part, sum);
  }

  Int addressOf(int axis, Term row, int k) {
    return SharedLayout::of(op->getOperand(axis)).operandAddress(e, op.getSlot(), axis, row, k);
  }

  /// The instructions of one row, for `depth` k from `first` on.
  struct Strip {
    int row, first, depth;
    /// It may change each fragment, given its first k.
    function_ref<Value(Value, int)> finish = nullptr;
    /// Those of each batch, once they have been unpacked.
    SmallVector<Values> fragments = {};
  };

  /// Starts the products of `count` pieces from `column` on. Without `pieces` they start from zero.
  Values issue(Strip &strip, int column, int count, Values pieces, bool last) {
    const SharedLayout a = SharedLayout::of(op->getOperand(rows)),
                       b = SharedLayout::of(op->getOperand(columns));
    const int k = teams.instruction->k, top = strip.row * teams.span(rows);
    // A batch ends with a panel. Wide sums leave registers for only a few fragments.
    const bool crowded = op.unpacks() && teams.tile[columns] > 64;
    const int batch = crowded ? std::max(kVectorBytes * 8 / a.bits, b.bits == 8 ? 2 * k : k)
                              : kSwizzleBytes * 8 / b.bits;
    const Value steps =
        op.getDepth() && !op.unpacks() ? Value(e(op.getDepth()).ceilDiv(k)) : Value();
    const SmallVector<Type> types(count, sums.front().getType());
    Unpacker unpacker(e, op);
    for (int index = 0; index * batch < strip.depth; ++index) {
      const int start = strip.first + index * batch;
      if (column == 0)
        strip.fragments.push_back(op.unpacks() ? unpack(unpacker, strip, start, batch) : Values());
      const Value left =
          op.unpacks() ? Value() : addressOf(rows, teamStart(e, teams, rows) + top, start);
      const Value right =
          addressOf(columns, teamStart(e, teams, columns) + column * teams.instruction->n, start);
      pieces =
          e.make<SharedMmaOp>(types, teams.instruction, left, strip.fragments[index], right, steps,
                              pieces, getSharedBuffer(op->getOperand(columns)).element, batch / k,
                              op.getStep(), a.contiguous == rows, b.contiguous == columns,
                              op.unpacks() || (last && start + batch == op.getStep()))
              .getResults();
    }
    return pieces;
  }

  /// A batch is unpacked while the one before it runs, and no earlier one holds registers.
  Values unpack(Unpacker &unpacker, const Strip &strip, int start, int depth) {
    const SmallVector<Unpacker::Packed> packed =
        unpacker.load(strip.row * teams.span(rows), start, depth);
    if (start > 0 || strip.row > 0)
      e.make<AwaitDotsOp>(TypeRange(), 1, ValueRange());
    Values fragments = unpacker.unpack(packed);
    for (auto [index, fragment] : llvm::enumerate(fragments))
      fragment = strip.finish ? strip.finish(fragment, start + int(index) * teams.instruction->k)
                              : fragment;
    return fragments;
  }

  MutableArrayRef<Value> stripAt(int row) {
    return MutableArrayRef(sums).slice(layout.indexOf(along(rows, row, 0)), layout.count(columns));
  }

  Values await(const Values &pieces) {
    return e.make<AwaitDotsOp>(ValueRange(pieces).getTypes(), 0, pieces).getResults();
  }

  void multiplyInSharedMemory() {
    for (int row = 0; row < layout.count(rows); ++row) {
      Strip strip = {row, 0, step};
      Values pieces = issue(strip, 0, layout.count(columns), Values(stripAt(row)),
                            row + 1 == layout.count(rows));
      if (!op.getAsync())
        pieces = await(pieces);
      llvm::copy(pieces, stripAt(row).begin());
    }
  }

  /// A team skips a row of instructions that lies past a narrow tile. Each row but the first stands
  /// behind a branch anyway: ptxas would start its products early, for which there are no
  /// registers.
  void promoteRows(function_ref<Values(int)> promote) {
    for (int row = 0; row < layout.count(rows); ++row) {
      Values before(stripAt(row));
      const int left = int(op.getType().getDimSize(rows)) - row * teams.span(rows);
      const Bool needed = left < teams.span(rows) ? teamStart(e, teams, rows) < left
                          : row == 0              ? e.truth(true)
                                                  : holdsUnseen();
      Values after = e.choose(needed, [&] { return promote(row); }, [&] { return before; });
      if (row + 1 < layout.count(rows))
        after = await(after);
      llvm::copy(after, stripAt(row).begin());
    }
  }

  void promoteInSharedMemory() {
    promoteRows([&](int row) {
      Promoter promoter(e, op, layout);
      return promoteRow(row, promoter);
    });
  }

  void promoteInPasses() {
    const Values before = sums;
    const Int passes = countPasses(e, op);
    const bool shared =
        op.getScales(columns) && ScaleLayout(op.getScales(columns)).has(SharedBuffer::Plane::Bare);
    auto runPass = [&](Int number, ValueRange given, bool general) {
      sums = given;
      promoteRows([&](int row) {
        const FoldedPass pass(e, op, row, number);
        SmallVector<Promoter, 2> promoters;
        for (int index = 0; index * kPromotionDepth < step; ++index) {
          promoters.emplace_back(e, op, layout, index);
          if (general || !shared)
            promoters.back().setUnits(pass.readUnits(index * kPromotionDepth));
        }
        return promoteRow(row, promoters, [&](Value fragment, int k) {
          return general ? pass.mask(fragment, k) : fragment;
        });
      });
      return sums;
    };
    sums = e.choose(
        passes.is(0), [&] { return runPass(e(0), before, false); },
        [&] {
          return e.loop(0, passes, 1, before,
                        [&](Int number, ValueRange given) { return runPass(number, given, true); });
        });
  }

  /// Narrow products leave registers for all promotions of a slot, which then overlap.
  Values promoteRow(int row, MutableArrayRef<Promoter> promoters,
                    function_ref<Value(Value, int)> finish = nullptr) {
    const int depth = step / int(promoters.size()), width = countPiecesAtOnce();
    const size_t together = teams.tile[columns] <= 32 ? promoters.size() : 1;
    Values totals(stripAt(row));
    for (size_t first = 0; first < promoters.size(); first += together) {
      SmallVector<Strip, 2> strips;
      for (size_t index = first; index < first + together; ++index)
        strips.push_back({row, int(index) * depth, depth, finish});
      for (int column = 0; column < layout.count(columns); column += width) {
        const MutableArrayRef<Value> own =
            MutableArrayRef(totals).slice(column, std::min(width, layout.count(columns) - column));
        SmallVector<Promoter, 2> fresh(promoters.slice(first, together));
        auto promote = [&] { return promotePart(strips, fresh, column, own); };
        // As between rows.
        Values after = e.choose(column == 0 ? e.truth(true) : holdsUnseen(), promote,
                                [&] { return Values(own); });
        llvm::copy(own.end() == totals.end() ? after : await(after), own.begin());
      }
    }
    return totals;
  }

  Values promotePart(MutableArrayRef<Strip> strips, MutableArrayRef<Promoter> promoters, int column,
                     ArrayRef<Value> before) {
    const int count = int(before.size()), row = strips.front().row;
    Values started, after(before);
    for (Strip &strip : strips)
      started.append(issue(strip, column, count, {}, true));
    const int early = promoters.front().hasUnits() ? 0 : std::min(count, countEarlyPieces());
    for (int index = 0; index < early; ++index)
      promoters.front().scalesOf(along(rows, row, column + index));
    for (auto [index, piece] : llvm::enumerate(await(started))) {
      Value &sum = after[index % count];
      sum = promoters[index / count].add(along(rows, row, column + int(index % count)), piece, sum);
    }
    return after;
  }

  /// A condition that always holds, which ptxas cannot see.
  Bool holdsUnseen() {
    return e(e.make<OpaqueOp>(op.getSlot()).getResult()) < getSharedBuffer(op.getLhs()).slots;
  }

  /// A part starts on a panel of a tile whose columns are contiguous.
  int countPiecesAtOnce() {
    const int n = teams.instruction->n, width = layout.count(columns) * n;
    const bool contiguous = SharedLayout::of(op->getOperand(columns)).contiguous == columns;
    return int(llvm::alignTo(width / countApartParts(width), contiguous ? 64 : 16)) / n;
  }

  /// The pieces whose scales have room in registers while the products run.
  int countEarlyPieces() {
    if (const Value stages = op.getScales(columns); !stages || ScaleLayout(stages).alike > 1)
      return layout.count(columns);
    const int held = teams.instruction->d.registers() * (layout.size() + countPiecesAtOnce());
    return countSpareRegisters(teams, held + (op.unpacks() ? kUnpackingRegisters : 0)) / 2;
  }

  Emitter e;
  SharedDotOp op;
  const TeamLayout &teams;
  const SumsLayout layout;
  /// The result's axes along the instruction's M and N.
  const int rows, columns;
  const int step;
  Values sums;
};

} // namespace

void gg::tile::distributeDot(SharedDotOp op) { Multiplier(op).run(); }
