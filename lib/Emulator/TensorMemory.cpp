//===- TensorMemory.cpp - Allocating, loading and storing with tcgen05 ----===//

#include "TensorMemory.h"

#include "Operations.h"

#include "gg/Emulator/LaneMaps.h"

#include "llvm/ADT/Sequence.h"

using namespace gg::emulator;
using Wave = llvm::MutableArrayRef<Lane>;

namespace {

constexpr int kLeastColumns = 32;

uint32_t offsetOf(Lane &lane, const Block &block, uint32_t address, int columns) {
  const uint32_t row = address >> 16, column = address & 0xffff;
  const std::optional<TensorMemory> &memory = block.tensor;
  if (!memory || row >= TensorMemory::kLanes || column + columns > TensorMemory::kColumns ||
      !memory->allocated[column] || !memory->allocated[column + columns - 1])
    lane.fail("uses column %u of lane %u of tensor memory, which its block has not allocated",
              column, row);
  return 4 * (row * TensorMemory::kColumns + column);
}

uint32_t uniformOperand(Wave wave, int offset) {
  for (Lane &lane : wave)
    if (lane.operand<uint32_t>(offset) != wave.front().operand<uint32_t>(offset))
      lane.fail("gives tcgen05 an operand that is not uniform");
  return wave.front().operand<uint32_t>(offset);
}

TensorMemory &memoryOf(Block &block) {
  if (!block.tensor)
    block.tensor.emplace().words.poison();
  return *block.tensor;
}

int countColumns(Wave wave) {
  const uint32_t columns = uniformOperand(wave, 8);
  if (!llvm::isPowerOf2_32(columns) || columns < kLeastColumns || columns > TensorMemory::kColumns)
    wave.front().fail("names %u columns of tensor memory, not a power of two from 32 to 512",
                      columns);
  return int(columns);
}

/// From the end, so that a kernel that takes its address for zero is caught.
template <int Group>
void allocate(Wave wave, int) {
  Lane &lane = wave.front();
  TensorMemory &memory = memoryOf(*lane.block);
  memory.group = Group;
  for (const int rank : llvm::seq(Group))
    if (Group > 1 && !lane.wave->clock.follows(memberOf(lane, Group, rank).started))
      lane.fail("races: it allocates tensor memory for a pair that may not have started");
  const int columns = countColumns(wave);
  int first = TensorMemory::kColumns - columns;
  while (first >= 0 && (memory.allocated[first] || memory.allocated[first + columns - 1]))
    first -= columns;
  if (first < 0 || !memory.mayAllocate)
    lane.fail("allocates tensor memory, of which its block can have no more");
  for (const int column : llvm::seq(first, first + columns))
    memory.allocated.set(column);
  lane.writeShared(uniformOperand(wave, 0), 4, 4, reinterpret_cast<const char *>(&first));
}

template <int Group>
void relinquish(Wave wave, int) {
  memberOf(wave.front(), Group, 0);
  memoryOf(*wave.front().block).mayAllocate = false;
}

/// Another block may write there next.
template <int Group>
void deallocate(Wave wave, int) {
  Lane &lane = wave.front();
  memberOf(lane, Group, 0);
  for (int rank = 0; Group > 1 && rank < Group; ++rank) // Neither block of a pair may have left.
    lane.ownerOf(toClusterAddress(kSharedBase, rank));
  const uint32_t start = uniformOperand(wave, 0);
  const int columns = countColumns(wave);
  const std::array<uint32_t, kLeastColumns / 2> others = {~0U};
  const TensorAccess access = {lane, *lane.block, lane.wave->now, lane.wave->tensorClock};
  for (const int row : llvm::seq(TensorMemory::kLanes))
    for (int column = 0; column < columns; column += others.size())
      access.write(tensorAddress(start, row, column), others.size(), others.data());
  for (const int column : llvm::seq(columns))
    memoryOf(*lane.block).allocated.reset(start + column);
}

/// Operands: the address, and the words if it stores.
template <Element (&At)(int, int), int Words, bool Stores>
void move(Wave wave, int) {
  Lane &first = wave.front();
  WaveState &state = *first.wave;
  const uint32_t start = uniformOperand(wave, 0);
  GroupQueue &queue = Stores ? state.tensorStores : state.tensorLoads;
  const Stamp stamp = queue.issue(first.block->cluster);
  for (Lane &lane : wave) {
    const TensorAccess access = {lane, *lane.block, stamp, state.tensorClock};
    for (int word = 0; word < Words; ++word) {
      const Element at = At(lane.index, word);
      const uint32_t address = tensorAddress(start, at.row, at.column);
      if ((address >> 16) / kQuarterLanes != uint32_t(lane.thread / 32 % 4))
        lane.fail("uses lane %u of tensor memory, outside its warp's quarter", address >> 16);
      if (Stores)
        access.write(address, 1, lane.mailbox + 8 + 4 * word);
      else
        std::memcpy(lane.mailbox + 4 * word, access.read(address, 1), 4);
    }
  }
}

template <GroupQueue WaveState::*Queue>
void await(Wave wave, int) {
  WaveState &state = *wave.front().wave;
  (state.*Queue).commit();
  (state.*Queue).wait(state.tensorClock, 0);
}

void fenceBefore(Lane &lane, int) { lane.wave->clock.join(lane.wave->tensorClock); }
void fenceAfter(Lane &lane, int) { lane.wave->tensorClock.join(lane.wave->clock); }

template <ProductKind Kind>
void multiply(Lane &lane, int) {
  multiplyInTensorMemory(lane, Kind);
}

template <int Group>
void copy(Lane &lane, int) {
  copyScales(lane, Group);
}

template <int Group, bool Multicast>
void commit(Lane &lane, int) {
  commitProducts(lane, Group, Multicast);
}

#define MOVES(count)                                                                               \
  {"nvvm.tcgen05.ld.32x32b.x" #count, Sm100, collective<move<tensor32x32b, count, false>>}, {      \
    "nvvm.tcgen05.st.32x32b.x" #count, Sm100, collective<move<tensor32x32b, count, true>>          \
  }
#define LOADS(count)                                                                               \
  {"nvvm.tcgen05.ld.16x256b.x" #count, Sm100, collective<move<tensor16x256b, 4 * (count), false>>}

constexpr Operation kOperations[] = {
    {"nvvm.tcgen05.alloc.shared.cg1", Sm100, collective<allocate<1>>},
    {"nvvm.tcgen05.alloc.shared.cg2", Sm100, collective<allocate<2>>},
    {"nvvm.tcgen05.relinq.alloc.permit.cg1", Sm100, collective<relinquish<1>>},
    {"nvvm.tcgen05.relinq.alloc.permit.cg2", Sm100, collective<relinquish<2>>},
    {"nvvm.tcgen05.dealloc.cg1", Sm100, collective<deallocate<1>>},
    {"nvvm.tcgen05.dealloc.cg2", Sm100, collective<deallocate<2>>},
    MOVES(4),
    MOVES(8),
    MOVES(16),
    MOVES(32),
    MOVES(64),
    MOVES(128),
    LOADS(1),
    LOADS(2),
    LOADS(4),
    LOADS(8),
    LOADS(16),
    {"nvvm.tcgen05.wait.ld", Sm100, collective<await<&WaveState::tensorLoads>>},
    {"nvvm.tcgen05.wait.st", Sm100, collective<await<&WaveState::tensorStores>>},
    {"nvvm.tcgen05.fence.before.thread.sync", Sm100, fenceBefore},
    {"nvvm.tcgen05.fence.after.thread.sync", Sm100, fenceAfter},

    {"nvvm.tcgen05.cp.32x128b_warpx4.cg1", Sm100, copy<1>},
    {"nvvm.tcgen05.cp.32x128b_warpx4.cg2", Sm100, copy<2>},
    {"nvvm.tcgen05.mma.shared", Sm100, multiply<ProductKind::Plain>},
    {"nvvm.tcgen05.mma.shared.mxf8f6f4.block_scale", Sm100, multiply<ProductKind::Mxfp8>},
    {"nvvm.tcgen05.mma.shared.mxf4.block_scale", Sm100, multiply<ProductKind::Fp4By32>},
    {"nvvm.tcgen05.mma.shared.mxf4nvf4.block_scale.block16", Sm100, multiply<ProductKind::Fp4By16>},
    {"nvvm.tcgen05.commit.shared.cg1", Sm100, commit<1, false>},
    {"nvvm.tcgen05.commit.mc.shared.cg2", Sm100, commit<2, true>},
};

#undef MOVES
#undef LOADS

} // namespace

Block &gg::emulator::memberOf(Lane &lane, int group, int rank) {
  if (group != memoryOf(*lane.block).group || int(lane.block->cluster.blocks.size()) < group)
    lane.fail("uses tcgen05 for %d blocks, which its cluster or its allocation is not for", group);
  return group == 1 ? *lane.block : *lane.block->cluster.blocks[rank];
}

const char *TensorAccess::read(uint32_t address, int columns) const {
  const uint32_t offset = offsetOf(lane, block, address, columns);
  SharedMemory &words = memoryOf(block).words;
  if (words.read(stamp, clock, offset, 4 * columns))
    lane.fail("races: it reads column %u of tensor memory, and no commit, wait and fence order "
              "that after its last write",
              address & 0xffff);
  return words.at(offset);
}

void TensorAccess::write(uint32_t address, int columns, const void *words) const {
  const uint32_t offset = offsetOf(lane, block, address, columns);
  if (const auto race = memoryOf(block).words.write(stamp, clock, offset, 4 * columns,
                                                    static_cast<const char *>(words)))
    lane.fail("races: it writes column %u of tensor memory, and no commit, wait and fence order "
              "that after its last %s",
              address & 0xffff, race->withWrite ? "write" : "read");
}

llvm::ArrayRef<Operation> gg::emulator::tensorOperations() { return kOperations; }
