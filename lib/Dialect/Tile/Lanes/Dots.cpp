//===- Dots.cpp - From a dot on a slot to matrix instructions -------------===//

#include "Distribute.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;
using Kind = MatrixInstruction::Kind;

namespace {

/// Reads the fragments of the operand that lies along one axis of the result.
class FragmentReader {
public:
  FragmentReader(Emitter &e, SharedDotOp op, const Config &config, int axis, int count)
      : e(e), config(config), axis(axis), count(count),
        map(axis == config.rowAxis() ? config.instruction->a : config.instruction->b),
        layout(SharedLayout::of(op->getOperand(axis), config)),
        element(getElementTypeOrSelf(op->getOperand(axis))),
        slot(layout.slotAddress(e, op.getSlot())), lanes(orient(map.laneBits, axis)),
        registers(orient(map.registerBits, axis)) {}

  /// For each instruction along the axis, all that a lane holds of `config.depth()` k from `k` on.
  Values read(int k) {
    return config.instruction->kind == Kind::MmaSync ? readMatrices(k) : readVectors(k);
  }

private:
  Int laneOffset(ArrayRef<Offset> steps) {
    Point point = placeOf(e, laneInTeam(e, config), steps);
    point[axis] = teamStart(e, config, axis) + point[axis];
    return layout.offsetOf(e, point);
  }

  Offset startOf(int fragment, int k) const { return along(axis, fragment * config.span(axis), k); }

  /// Each pair of registers is an 8 x 8 matrix, and one load takes up to four of them.
  Values readMatrices(int k) {
    const int most = 8 / map.registers();
    Values fragments;
    for (int first = 0; first < count; first += most) {
      const int taken = std::min(most, count - first);
      Steps steps = doubling(1 - layout.contiguous, 1, 8);
      steps.append(registers.begin() + 1, registers.end());
      if (taken > 1)
        steps.push_back(startOf(1, 0));
      const Int address = layout.addressOf(slot, laneOffset(steps), startOf(first, k));
      const Value loaded = e.make<LoadMatricesOp>(VectorType::get(taken * map.registers(), element),
                                                  address, layout.contiguous == axis);
      for (int index = 0; index < taken; ++index)
        fragments.push_back(e.slice(loaded, index * map.registers(), map.registers()));
    }
    return fragments;
  }

  /// A sum may take its k in any order on which A and B agree. Give each lane neighbouring ones,
  /// for several instructions at once, so that its loads are wide.
  std::pair<Steps, Steps> regroupDepth() const {
    Steps byLane = lanes, byRegister = registers;
    byRegister.append(doubling(1 - axis, config.instruction->k, config.depth()));
    int next = 1;
    for (Offset &step : llvm::concat<Offset>(byRegister, byLane))
      if (step[1 - axis] != 0)
        step[1 - axis] = std::exchange(next, 2 * next);
    return {byLane, byRegister};
  }

  Values readVectors(int k) {
    const auto [byLane, byRegister] = regroupDepth();
    const int dim = layout.contiguous;
    int length = 1;
    while (length * layout.elementBytes < kVectorBytes &&
           llvm::is_contained(byRegister, along(dim, length, 0)))
      length *= 2;

    const Int own = laneOffset(byLane);
    Values fragments;
    for (int fragment = 0; fragment < count; ++fragment) {
      std::map<Offset, Value> loaded;
      SmallVector<std::pair<Value, int>> elements;
      for (int index = 0; index < 1 << byRegister.size(); ++index) {
        Offset at = startOf(fragment, k) + placeOf(index, byRegister);
        const int position = at[dim] % length;
        at[dim] -= position;
        Value &vector = loaded[at];
        if (!vector)
          vector = e.make<SharedLoadOp>(VectorType::get(length, element),
                                        layout.addressOf(slot, own, at));
        elements.emplace_back(vector, position);
      }
      fragments.push_back(e.gather(elements));
    }
    return fragments;
  }

  Emitter &e;
  const Config &config;
  const int axis, count;
  const LaneMap &map;
  const SharedLayout layout;
  const Type element;
  const Int slot;
  const Steps lanes, registers;
};

void multiplyInRegisters(Emitter &e, SharedDotOp op, const Config &config, const SumsLayout &layout,
                         Values &sums) {
  const MatrixInstruction &instruction = *config.instruction;
  const int rows = config.rowAxis(), columns = 1 - rows;
  FragmentReader a(e, op, config, rows, layout.count(rows)),
      b(e, op, config, columns, layout.count(columns));
  auto part = [&](Value fragment, const LaneMap &map, int issue) {
    return e.slice(fragment, issue * map.registers(), map.registers());
  };
  for (int k = 0; k < config.tileK; k += config.depth()) {
    const Values left = a.read(k), right = b.read(k);
    for (int issue = 0; issue < config.depth() / instruction.k; ++issue) {
      for (const Offset position : layout.positions()) {
        Value &sum = sums[layout.indexOf(position)];
        const Value first = part(left[position[rows]], instruction.a, issue);
        sum = e.make<MmaOp>(first, part(right[position[columns]], instruction.b, issue), sum,
                            Value(), Value());
      }
    }
  }
}

/// One instruction spans the whole width.
void multiplyInSharedMemory(Emitter &e, SharedDotOp op, const Config &config,
                            const SumsLayout &layout, Values &sums) {
  const int rows = config.rowAxis(), columns = 1 - rows, k = config.instruction->k;
  const SharedLayout a = SharedLayout::of(op->getOperand(rows), config),
                     b = SharedLayout::of(op->getOperand(columns), config);
  const Value count = op.getDepth() ? Value(e(op.getDepth()).ceilDiv(k)) : Value();
  const Int right = b.slotAddress(e, op.getSlot());
  // A row of the tile takes 128 bytes, whichever way it lies.
  const Int left = a.slotAddress(e, op.getSlot()) + teamStart(e, config, rows) * kSwizzleBytes;
  for (int row = 0; row < layout.count(rows); ++row) {
    const auto strip =
        MutableArrayRef(sums).slice(layout.indexOf(along(rows, row, 0)), layout.count(columns));
    auto product = e.make<SharedMmaOp>(
        ValueRange(strip).getTypes(), left + row * config.span(rows) * kSwizzleBytes, ValueRange(),
        right, count, ValueRange(strip), getElementTypeOrSelf(op.getLhs()), config.tileK / k,
        a.contiguous == rows, b.contiguous == columns, row + 1 == layout.count(rows));
    llvm::copy(product.getResults(), strip.begin());
  }
}

} // namespace

void gg::tile::distributeDot(SharedDotOp op, const Config &config) {
  Emitter e(op);
  const SumsLayout layout(config, op.getType());
  Values sums = layout.unwrap(e, op.getSums());
  if (config.instruction->kind == Kind::Wgmma)
    multiplyInSharedMemory(e, op, config, layout, sums);
  else
    multiplyInRegisters(e, op, config, layout, sums);
  replace(op, wrapPieces(e, op.getType(), sums));
}
