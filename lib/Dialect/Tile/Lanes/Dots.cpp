//===- Dots.cpp - From a dot on a slot to matrix instructions -------------===//

#include "Distribute.h"
#include "Fragments.h"
#include "Scales.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

class Multiplier {
public:
  Multiplier(SharedDotOp op, const Config &config)
      : e(op), op(op), config(config), layout(config, op.getType()), rows(config.rowAxis()),
        columns(1 - rows), sums(layout.unwrap(e, op.getSums())) {}

  void run() {
    if (config.instruction->kind == MatrixInstruction::Kind::Wgmma)
      multiplyInSharedMemory();
    else if (op.promotes())
      promoteInRegisters();
    else
      multiplyInRegisters(sums);
    replace(op, wrapPieces(e, op.getType(), sums));
  }

private:
  void multiplyInRegisters(Values &pieces) {
    FragmentReader a(e, op, config, rows, layout.count(rows)),
        b(e, op, config, columns, layout.count(columns));
    for (int k = 0; k < config.tileK; k += config.depth()) {
      const Values left = a.read(k), right = b.read(k);
      const Values leftScales = a.readScales(k), rightScales = b.readScales(k);
      for (int issue = 0; issue < config.depth() / config.instruction->k; ++issue) {
        for (const Offset at : layout.positions()) {
          Value &sum = pieces[layout.indexOf(at)];
          const Value first = a.part(left[at[rows]], issue);
          sum = e.make<MmaOp>(first, b.part(right[at[columns]], issue), sum, leftScales[at[rows]],
                              rightScales[at[columns]]);
        }
      }
    }
  }

  void promoteInRegisters() {
    Values products(sums.size(), e.number(sums.front().getType(), 0));
    multiplyInRegisters(products);
    Promoter promoter(e, op, config, layout);
    for (auto [at, part, sum] : llvm::zip(layout.positions(), products, sums))
      sum = promoter.add(at, part, sum);
  }

  /// Where an instruction's operand starts. Within a panel its descriptor steps along k.
  Int addressOf(int axis, Term row, int k) {
    const SharedLayout tile = SharedLayout::of(op->getOperand(axis), config);
    const int rowBytes = tile.contiguous == axis ? config.tileK * tile.bits / 8 : kSwizzleBytes;
    return tile.slotAddress(e, op.getSlot()) + e(row) * rowBytes + tile.offsetOf(along(axis, 0, k));
  }

  /// Starts the products of one row of instructions, each of which spans the whole width. Without
  /// `pieces` they start from zero.
  Values issue(int row, Values pieces, bool last) {
    const SharedLayout a = SharedLayout::of(op->getOperand(rows), config),
                       b = SharedLayout::of(op->getOperand(columns), config);
    const int k = config.instruction->k, first = row * config.span(rows);
    const int batch = (op.unpacks() ? kVectorBytes : kSwizzleBytes) * 8 / a.bits;
    const Value count = op.getDepth() ? Value(e(op.getDepth()).ceilDiv(k)) : Value();
    const SmallVector<Type> types(layout.count(columns), sums.front().getType());
    for (int start = 0; start < config.tileK; start += batch) {
      // A batch is unpacked while the one before it runs, and no earlier one holds registers.
      if (op.unpacks() && (start > 0 || row > 0))
        e.make<AwaitDotsOp>(TypeRange(), 1, ValueRange());
      const Values fragments =
          op.unpacks() ? unpackFragments(e, op, config, first, start) : Values();
      const Value left =
          op.unpacks() ? Value() : addressOf(rows, teamStart(e, config, rows) + first, start);
      const Value right = addressOf(columns, 0, start);
      pieces = e.make<SharedMmaOp>(types, left, fragments, right, count, pieces,
                                   getElementTypeOrSelf(op->getOperand(columns)), batch / k,
                                   a.contiguous == rows, b.contiguous == columns,
                                   op.unpacks() || (last && start + batch == config.tileK))
                   .getResults();
    }
    return pieces;
  }

  void multiplyInSharedMemory() {
    Promoter promoter(e, op, config, layout);
    for (int row = 0; row < layout.count(rows); ++row) {
      const auto strip =
          MutableArrayRef(sums).slice(layout.indexOf(along(rows, row, 0)), layout.count(columns));
      if (!op.promotes()) {
        llvm::copy(issue(row, Values(strip), row + 1 == layout.count(rows)), strip.begin());
        continue;
      }
      const Values started = issue(row, {}, true);
      for (int column = 0; column < std::min(layout.count(columns), countEarlyPieces()); ++column)
        promoter.scalesOf(along(rows, row, column));
      auto finished = e.make<AwaitDotsOp>(ValueRange(started).getTypes(), 0, started);
      for (auto [column, sum] : llvm::enumerate(strip))
        sum = promoter.add(along(rows, row, int(column)), finished.getResult(column), sum);
    }
  }

  /// The pieces whose scales have room in registers while the products run.
  int countEarlyPieces() const {
    const int budget = config.teams[rows] > 2 ? 136 : 212;
    const int held = config.instruction->d.registers() * (layout.size() + layout.count(columns));
    return std::max(0, budget - held) / 2;
  }

  Emitter e;
  SharedDotOp op;
  const Config &config;
  const SumsLayout layout;
  /// The result's axes along the instruction's M and N.
  const int rows, columns;
  Values sums;
};

} // namespace

void gg::tile::distributeDot(SharedDotOp op, const Config &config) { Multiplier(op, config).run(); }
