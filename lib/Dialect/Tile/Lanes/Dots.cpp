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

class Multiplier {
public:
  Multiplier(SharedDotOp op)
      : e(op), op(op), teams(*getTeamLayout(op.getType())), layout(op.getType()),
        rows(teams.rowAxis()), columns(1 - rows), sums(layout.unwrap(e, op.getSums())) {}

  void run() {
    if (teams.instruction->isAsynchronous())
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
      for (int issue = 0; issue < teams.depth() / teams.instruction->k; ++issue) {
        for (const Offset at : layout.positions()) {
          Value &sum = pieces[layout.indexOf(at)];
          const Value first = a.part(left[at[rows]], issue);
          sum = e.make<MmaOp>(teams.instruction, first, b.part(right[at[columns]], issue), sum,
                              leftScales[at[rows]], rightScales[at[columns]]);
        }
      }
    }
  }

  void promoteInRegisters() {
    Values products(sums.size(), e.number(sums.front().getType(), 0));
    multiplyInRegisters(products);
    Promoter promoter(e, op, layout);
    for (auto [at, part, sum] : llvm::zip(layout.positions(), products, sums))
      sum = promoter.add(at, part, sum);
  }

  /// Where an instruction's operand starts. Within a panel its descriptor steps along k.
  Int addressOf(int axis, Term row, int k) {
    const SharedLayout tile = SharedLayout::of(op->getOperand(axis));
    const int rowBytes = tile.contiguous == axis ? op.getStep() * tile.bits / 8 : kSwizzleBytes;
    return tile.slotAddress(e, op.getSlot()) + e(row) * rowBytes + tile.offsetOf(along(axis, 0, k));
  }

  /// Starts the products of one row of instructions, each of which spans the whole width. Without
  /// `pieces` they start from zero. `finish` may change each fragment, given its first k.
  Values issue(int row, Values pieces, bool last,
               function_ref<Value(Value, int)> finish = nullptr) {
    const SharedLayout a = SharedLayout::of(op->getOperand(rows)),
                       b = SharedLayout::of(op->getOperand(columns));
    const int k = teams.instruction->k, first = row * teams.span(rows);
    // A batch ends with a panel. Wide sums leave registers for only a few fragments.
    const bool crowded = op.unpacks() && teams.tile[columns] > 64;
    const int batch = crowded ? std::max(kVectorBytes * 8 / a.bits, b.bits == 8 ? 2 * k : k)
                              : kSwizzleBytes * 8 / b.bits;
    const Value count = op.getDepth() ? Value(e(op.getDepth()).ceilDiv(k)) : Value();
    const SmallVector<Type> types(layout.count(columns), sums.front().getType());
    Unpacker unpacker(e, op);
    for (int start = 0; start < op.getStep(); start += batch) {
      Values fragments;
      if (op.unpacks()) {
        // A batch is unpacked while the one before it runs, and no earlier one holds registers.
        const SmallVector<Unpacker::Packed> packed = unpacker.load(first, start, batch);
        if (start > 0 || row > 0)
          e.make<AwaitDotsOp>(TypeRange(), 1, ValueRange());
        fragments = unpacker.unpack(packed);
        for (auto [index, fragment] : llvm::enumerate(fragments))
          fragment = finish ? finish(fragment, start + int(index) * k) : fragment;
      }
      const Value left =
          op.unpacks() ? Value() : addressOf(rows, teamStart(e, teams, rows) + first, start);
      const Value right = addressOf(columns, teamStart(e, teams, columns), start);
      pieces = e.make<SharedMmaOp>(types, teams.instruction, left, fragments, right, count, pieces,
                                   getSharedBuffer(op->getOperand(columns)).element, batch / k,
                                   op.getStep(), a.contiguous == rows, b.contiguous == columns,
                                   op.unpacks() || (last && start + batch == op.getStep()))
                   .getResults();
    }
    return pieces;
  }

  MutableArrayRef<Value> stripAt(int row) {
    return MutableArrayRef(sums).slice(layout.indexOf(along(rows, row, 0)), layout.count(columns));
  }

  Values await(const Values &pieces) {
    return e.make<AwaitDotsOp>(ValueRange(pieces).getTypes(), 0, pieces).getResults();
  }

  void multiplyInSharedMemory() {
    for (int row = 0; row < layout.count(rows); ++row) {
      const std::optional<Rescaler> rescaler =
          op.getRescales() ? std::optional(Rescaler(e, op, row)) : std::nullopt;
      Values pieces =
          issue(row, Values(stripAt(row)), row + 1 == layout.count(rows), [&](Value fragment, int) {
            return rescaler ? rescaler->fold(fragment) : fragment;
          });
      if (!op.getAsync())
        pieces = await(pieces);
      llvm::copy(rescaler ? rescaler->rescale(pieces) : pieces, stripAt(row).begin());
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
                                                  : e(e.make<OpaqueOp>(op.getSlot()).getResult()) <
                                                        getSharedBuffer(op.getLhs()).slots;
      Values after = e.choose(needed, [&] { return promote(row); }, [&] { return before; });
      if (row + 1 < layout.count(rows))
        after = await(after);
      llvm::copy(after, stripAt(row).begin());
    }
  }

  void promoteInSharedMemory() {
    const Promoter promoter(e, op, layout);
    promoteRows([&](int row) { return promoteRow(row, promoter); });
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
        Promoter promoter(e, op, layout);
        if (general || !shared)
          promoter.setUnits(pass.readUnits());
        return promoteRow(row, promoter, [&](Value fragment, int k) {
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

  Values promoteRow(int row, Promoter promoter, function_ref<Value(Value, int)> finish = nullptr) {
    const Values started = issue(row, {}, true, finish);
    for (int column = 0; column < std::min(layout.count(columns), countEarlyPieces()); ++column)
      promoter.scalesOf(along(rows, row, column));
    Values pieces = await(started);
    for (auto [column, sum] : llvm::enumerate(stripAt(row)))
      pieces[column] = promoter.add(along(rows, row, int(column)), pieces[column], sum);
    return pieces;
  }

  /// The pieces whose scales have room in registers while the products run.
  int countEarlyPieces() {
    if (const Value stages = op.getScales(columns); !stages || ScaleLayout(stages).alike > 1)
      return layout.count(columns);
    const int held = teams.instruction->d.registers() * (layout.size() + layout.count(columns));
    return countSpareRegisters(teams, held) / 2;
  }

  Emitter e;
  SharedDotOp op;
  const TeamLayout &teams;
  const SumsLayout layout;
  /// The result's axes along the instruction's M and N.
  const int rows, columns;
  Values sums;
};

} // namespace

void gg::tile::distributeDot(SharedDotOp op) { Multiplier(op).run(); }
