//===- Fragments.cpp - An instruction's operands, from shared memory ------===//

#include "Fragments.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <map>

using namespace mlir;
using namespace gg;
using namespace gg::tile;

FragmentReader::FragmentReader(Emitter &e, SharedDotOp op, int axis, int count)
    : e(e), op(op), teams(*getTeamLayout(op.getType())), axis(axis), count(count),
      map(axis == teams.rowAxis() ? teams.instruction->a : teams.instruction->b),
      layout(SharedLayout::of(op->getOperand(axis))),
      element(getSharedBuffer(op->getOperand(axis)).element),
      slot(layout.slotAddress(e, op.getSlot())), lanes(orient(map.laneBits, axis)),
      registers(orient(map.registerBits, axis)) {}

Values FragmentReader::read(int k) {
  const bool matrices =
      teams.instruction->kind == MatrixInstruction::Kind::MmaSync && !teams.instruction->isTf32();
  const bool columns = layout.contiguous == axis && layout.bits <= 16 &&
                       op->getParentOfType<KernelOp>().getTarget().columnLoads;
  Values fragments = matrices ? readMatrices(k) : columns ? readColumns(k) : readVectors(k);
  if (dropsSigns())
    for (auto [index, fragment] : llvm::enumerate(fragments))
      fragment = takeSigns(fragment, startOf(int(index), k));
  return fragments;
}

/// The instruction's e4m3 scales are unsigned, so the FP4 values of a block take its scale's sign.
/// A word of the fragment lies within one block, and a word of scales spans the instruction.
Value FragmentReader::takeSigns(Value fragment, Offset start) {
  constexpr int kInWord = 8;
  const int block = teams.instruction->scaleBlock;
  const ScaleLayout scales(op.getScales(axis));
  const Point place = lanePlace(lanes);
  const Int own = scales.addressOf(e, op.getSlot(), place[axis]);
  const Type word = e.getI32Type();
  Values signs;
  for (int index = 0; index < map.registers(); index += kInWord) {
    const Offset step = placeOf(index, registers);
    const Int address = own + scales.offsetOf(start[axis] + step[axis], start[1 - axis] / block);
    const Value all =
        e.reinterpret(e.make<SharedLoadOp>(carrierOf(scales.element, 4), address), word);
    const Int byte = (e(place[1 - axis]) + step[1 - axis]) / block;
    const Value top = e.make<arith::ShLIOp>(all, e.convert(e(24) - byte * 8, word));
    signs.push_back(e.make<arith::AndIOp>(e.make<arith::ShRSIOp>(top, e.integer(31)),
                                          e.integer(int32_t(0x88888888))));
  }
  const auto words = VectorType::get(int64_t(signs.size()), word);
  const Value flipped = e.make<arith::XOrIOp>(e.reinterpret(fragment, words),
                                              e.make<vector::FromElementsOp>(words, signs));
  return e.reinterpret(flipped, fragment.getType());
}

Value FragmentReader::part(Value fragment, int issue) {
  const int length = int(carrierOf(element, map.registers()).getNumElements());
  return e.slice(fragment, issue * length, length);
}

Point FragmentReader::lanePlace(ArrayRef<Offset> steps) {
  Point point = placeOf(e, laneInTeam(e, teams), steps);
  point[axis] = teamStart(e, teams, axis) + point[axis];
  return point;
}

/// Each word of a fragment is an 8 x 8 matrix of 16 bits, and one load takes up to four of them.
Values FragmentReader::readMatrices(int k) {
  const int inWord = 32 / layout.bits, most = 4 * inWord / map.registers();
  Values fragments;
  for (int first = 0; first < count; first += most) {
    const int taken = std::min(most, count - first);
    Steps steps = doubling(1 - layout.contiguous, 1, 8);
    steps.append(registers.begin() + llvm::Log2_32(inWord), registers.end());
    if (taken > 1)
      steps.push_back(startOf(1, 0));
    const Int address =
        layout.addressOf(slot, layout.offsetOf(e, lanePlace(steps)), startOf(first, k));
    const Value loaded = e.make<LoadMatricesOp>(carrierOf(element, taken * map.registers()),
                                                address, layout.contiguous == axis);
    for (int index = 0; index < taken; ++index)
      fragments.push_back(part(loaded, index));
  }
  return fragments;
}

/// A sum may take its k in any order on which A and B agree. Give each lane neighbouring ones, for
/// several instructions at once, so that its loads are wide. Scales tie each k to its place.
std::pair<Steps, Steps> FragmentReader::regroupDepth() const {
  Steps byLane = lanes, byRegister = registers;
  byRegister.append(doubling(1 - axis, teams.instruction->k, teams.depth()));
  int next = 1;
  for (Offset &step : llvm::concat<Offset>(byRegister, byLane))
    if (step[1 - axis] != 0 && teams.instruction->scaleBlock == 0)
      step[1 - axis] = std::exchange(next, 2 * next);
  return {byLane, byRegister};
}

/// A lane's registers, from loads of up to `longest` neighbours along `dim`. `together` of them
/// share an element of the vectors that `load` gives.
static Value gatherRuns(Emitter &e, ArrayRef<Offset> registers, int dim, int longest, int together,
                        function_ref<Value(Offset, int)> load) {
  int length = 1;
  while (length < longest && llvm::is_contained(registers, along(dim, length, 0)))
    length *= 2;
  std::map<Offset, Value> loaded;
  SmallVector<std::pair<Value, int>> elements;
  for (int index = 0; index < 1 << registers.size(); index += together) {
    Offset at = placeOf(index, registers);
    const int position = at[dim] % length;
    at[dim] -= position;
    Value &vector = loaded[at];
    if (!vector)
      vector = load(at, length);
    elements.emplace_back(vector, position / together);
  }
  return e.gather(elements);
}

Values FragmentReader::readVectors(int k) {
  const auto [byLane, byRegister] = regroupDepth();
  const Int own = layout.offsetOf(e, lanePlace(byLane));
  Values fragments;
  for (int fragment = 0; fragment < count; ++fragment)
    fragments.push_back(gatherRuns(e, byRegister, layout.contiguous, kVectorBytes * 8 / layout.bits,
                                   layout.bits < 8 ? 2 : 1, [&](Offset at, int length) {
                                     return e.make<SharedLoadOp>(
                                         carrierOf(element, length),
                                         layout.addressOf(slot, own, startOf(fragment, k) + at));
                                   }));
  return fragments;
}

/// Sixteen lanes hold neighbouring rows of the operand, and a load gives each its next few k.
Values FragmentReader::readColumns(int k) {
  constexpr int kLanes = 16;
  const int length = 64 / layout.bits;
  const auto [byLane, byRegister] = regroupDepth();
  Steps steps = doubling(axis, length, kLanes);
  steps.append(doubling(1 - axis, 1, length));
  llvm::append_range(steps, ArrayRef(byLane).drop_front(steps.size()));
  const Int own = layout.offsetOf(e, lanePlace(steps));
  Values fragments;
  for (int fragment = 0; fragment < count; ++fragment) {
    Values runs;
    for (int index = 0; index < 1 << byRegister.size(); index += length)
      runs.push_back(e.make<LoadColumnsOp>(
          carrierOf(element, length),
          layout.addressOf(slot, own, startOf(fragment, k) + placeOf(index, byRegister))));
    fragments.push_back(e.join(runs));
  }
  return fragments;
}

Values FragmentReader::readScales(int k) {
  const MatrixInstruction &instruction = *teams.instruction;
  Values fragments(count);
  if (instruction.scaleBlock == 0)
    return fragments;
  const LaneMap &held = axis == teams.rowAxis() ? instruction.aScale : instruction.bScale;
  const ScaleLayout scales(op.getScales(axis));
  const Point place = lanePlace(orient(held.laneBits, axis));
  const Int own = scales.addressOf(e, op.getSlot(), place[axis]) + place[1 - axis];
  for (int fragment = 0; fragment < count; ++fragment)
    fragments[fragment] = gatherRuns(
        e, orient(held.registerBits, axis), 1 - axis, kVectorBytes, 1, [&](Offset at, int length) {
          at = at + startOf(fragment, k / instruction.scaleBlock);
          return e.make<SharedLoadOp>(carrierOf(scales.element, length),
                                      own + scales.offsetOf(at[axis], at[1 - axis]));
        });
  if (dropsSigns())
    for (Value &fragment : fragments) {
      const Value sizes =
          e.make<arith::AndIOp>(e.reinterpret(fragment, e.getI32Type()), e.integer(0x7f7f7f7f));
      fragment = e.reinterpret(sizes, fragment.getType());
    }
  return fragments;
}
