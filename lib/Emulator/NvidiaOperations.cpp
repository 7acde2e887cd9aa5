//===- NvidiaOperations.cpp - NVVM's intrinsics, after the PTX ISA --------===//

#include "Hopper.h"
#include "Matrix.h"
#include "Operations.h"

using namespace gg::emulator;
using Wave = llvm::MutableArrayRef<Lane>;

namespace {

template <void (*Work)(Wave, int)>
void withAllMembers(Lane &lane, int bytes) {
  if (lane.operand<uint32_t>() != ~0U)
    lane.fail("names only a part of its warp in a member mask, which is not emulated");
  lane.meetWave(Work, bytes);
}

/// Operands: members, value, source lane, and the clamp with the segment mask above it.
void shuffleByIndex(Wave wave, int) {
  exchange(wave, 4, [](const Lane &lane) {
    int control = lane.operand<int>(12);
    int segment = control >> 8 & 31;
    int first = lane.index & segment;
    int source = first | (lane.operand<int>(8) & 31 & ~segment);
    return source <= (first | (control & 31 & ~segment)) ? source : lane.index;
  });
}

/// Any lane may be the one, so it is not the first.
void elect(Wave wave, int) {
  constexpr int kLeader = 5;
  for (Lane &lane : wave)
    lane.setResult(std::array{kLeader, int(lane.index == kLeader)});
}

Barrier &namedBarrier(Lane &lane) {
  if (lane.operand<uint32_t>() >= lane.block->barriers.size())
    lane.fail("uses barrier %u, which a block does not have", lane.operand<uint32_t>());
  return lane.block->barriers[lane.operand<uint32_t>()];
}

void barrierOfAll(Lane &lane, int) { lane.meet(namedBarrier(lane), int(lane.block->lanes.size())); }
void barrierOfSome(Lane &lane, int) { lane.meet(namedBarrier(lane), lane.operand<int>(4)); }

void arriveInCluster(Lane &lane, int) { lane.signalled = true; }

void waitInCluster(Lane &lane, int) {
  lane.takeSignal();
  Cluster &cluster = lane.block->cluster;
  lane.meet(cluster.barrier, int(cluster.blocks.size() * lane.block->lanes.size()));
}

void mapToBlock(Lane &lane, int) {
  lane.setResult(uint64_t(toClusterAddress(lane.operand<uint32_t>(), lane.operand<uint32_t>(8))));
}

/// Operands: the low word, the high word, and a nibble for each byte of the result, whose top bit
/// asks for the byte's sign.
void permuteBytes(Lane &lane, int) {
  const auto source = lane.operand<std::array<int8_t, 8>>();
  const auto selectors = lane.operand<uint32_t>(8);
  for (int byte = 0; byte < 4; ++byte) {
    const uint32_t selector = selectors >> 4 * byte;
    lane.setResult(int8_t(source[selector & 7] >> (selector & 8 ? 7 : 0)), byte);
  }
}

void widenPair(Lane &lane, int) {
  const auto codes = lane.operand<std::array<uint8_t, 2>>();
  for (const int index : {0, 1}) {
    llvm::APFloat value(E4M3::widen(codes[index]));
    bool inexact = false;
    value.convert(llvm::APFloat::IEEEhalf(), llvm::APFloat::rmNearestTiesToEven, &inexact);
    lane.setResult(uint16_t(value.bitcastToAPInt().getZExtValue()), 2 * index);
  }
}

/// Lane 8 i + r gives the address of row r of matrix i. Lane l receives from each matrix elements
/// 2 (l % 4) and the next of row l / 4, or of that column.
template <bool Transpose>
uint16_t &halfOf(uint16_t (&rows)[32][8], const Lane &lane, int half) {
  const int matrix = half / 2, line = lane.index / 4, element = lane.index % 4 * 2 + half % 2;
  return Transpose ? rows[8 * matrix + element][line] : rows[8 * matrix + line][element];
}

template <bool Transpose>
void loadMatrices(Wave wave, int bytes) {
  int matrices = bytes / 4;
  uint16_t rows[32][8];
  for (Lane &lane : wave.take_front(size_t(8) * matrices))
    std::memcpy(rows[lane.index], lane.readShared(lane.operand<uint32_t>(), 16, 16), 16);
  for (Lane &lane : wave)
    for (int half = 0; half < 2 * matrices; ++half)
      lane.setResult(halfOf<Transpose>(rows, lane, half), 2 * half);
}

/// Operands: the row's address, and a word of each of four matrices.
template <bool Transpose>
void storeMatrices(Wave wave, int) {
  uint16_t rows[32][8];
  for (const Lane &lane : wave)
    for (int half = 0; half < 8; ++half)
      halfOf<Transpose>(rows, lane, half) = lane.operand<uint16_t>(8 + 2 * half);
  for (Lane &lane : wave)
    lane.writeShared(lane.operand<uint32_t>(), 16, 16,
                     reinterpret_cast<const char *>(rows[lane.index]));
}

void runStatement(Wave wave, int bytes) {
  if (llvm::StringRef(wave.front().operand<const char *>()) !=
      "movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;")
    return runAssembly(wave, bytes);
  uint16_t rows[32][8];
  for (const Lane &lane : wave)
    for (const int half : {0, 1})
      halfOf<false>(rows, lane, half) = uint16_t(lane.registers[1] >> 16 * half);
  for (Lane &lane : wave)
    lane.registers[0] = halfOf<true>(rows, lane, 0) | uint32_t(halfOf<true>(rows, lane, 1)) << 16;
}

/// Operands: destination, source and, if `Sized`, how many bytes to read; the rest are zeros.
template <int Bytes, bool Sized>
void copyAsync(Lane &lane, int) {
  uint32_t read = Sized ? lane.operand<uint32_t>(16) : Bytes;
  if (read > Bytes)
    lane.fail("gives a cp.async of %d bytes a source size of %u", Bytes, read);
  AsyncCopy copy = {lane.operand<uint32_t>(), Bytes, lane.committedGroups, {}};
  if (read != 0)
    std::memcpy(copy.value, lane.global(lane.operand<uint64_t>(8), int(read), Bytes, false), read);
  lane.start(copy);
}

void commitCopies(Lane &lane, int) { ++lane.committedGroups; }

void waitForCopies(Lane &lane, int) { lane.awaitCopies(lane.operand<int>()); }

template <void (*Copy)(Lane &, int), int Rank>
void ofRank(Lane &lane, int) {
  Copy(lane, Rank);
}

/// What the wave does from now on has a later time, which this fence does not cover.
void fenceProxy(Wave wave, int) {
  WaveState &state = *wave.front().wave;
  state.clock.fence();
  ++state.now.time;
  state.clock.pass(state.now);
}

void commitBulkStores(Lane &lane, int) { lane.bulkStores.commit(); }
void waitForBulkStores(Lane &lane, int) {
  lane.bulkStores.wait(lane.wave->clock, lane.operand<uint32_t>());
}

/// A, B and C are followed by a scale, a byte selector and a thread selector, for A and then for B.
template <int K, typename Type, typename Scale, int Blocks>
void multiplyScaled(Wave wave, int) {
  using Operands = Matrices<kMma16x8<K>, Type>;
  constexpr int a = Operands::kRest, b = a + 12;
  for (Lane &lane : wave)
    for (int scale : {a, b}) {
      if (lane.operand<uint16_t>(scale + 4) != 0 || lane.operand<uint16_t>(scale + 8) != 0)
        lane.fail("gives an mma a scale selector, which is not emulated");
      if (std::is_same_v<Scale, E4M3> && lane.operand<uint32_t>(scale) & 0x80808080)
        lane.fail("gives an mma a ue4m3 scale whose top bit is set");
    }
  Operands(wave).template multiplyScaled<Scale>(kMmaScales, Blocks, a, b);
}

constexpr Operation kOperations[] = {
    {kReleaseFence, Nvidia, nullptr},
    {"nvvm.read.ptx.sreg.tid.x", Nvidia, threadIndex},
    {"nvvm.read.ptx.sreg.ctaid.x", Nvidia, blockIndex},
    {"nvvm.barrier.cta.sync.aligned.all", Nvidia, barrierOfAll},
    {"nvvm.barrier.cta.sync.aligned.count", Nvidia, barrierOfSome},
    {"nvvm.bar.warp.sync", Nvidia, withAllMembers<nothing>},
    {"nvvm.shfl.sync.idx.i32", Nvidia, withAllMembers<shuffleByIndex>},
    {"nvvm.vote.ballot.sync", Nvidia, withAllMembers<ballot<4>>},

    {"nvvm.ex2.approx.ftz.f32", Nvidia, approximate<binaryPower>},
    {"nvvm.rcp.approx.ftz.f", Nvidia, approximate<reciprocal>},
    {"nvvm.sqrt.approx.ftz.f", Nvidia, approximate<root>},
    {"nvvm.rsqrt.approx.ftz.f", Nvidia, approximate<reciprocalRoot>},

    {"nvvm.ldmatrix.sync.aligned.m8n8.x1.b16", Nvidia, collective<loadMatrices<false>>},
    {"nvvm.ldmatrix.sync.aligned.m8n8.x2.b16", Nvidia, collective<loadMatrices<false>>},
    {"nvvm.ldmatrix.sync.aligned.m8n8.x4.b16", Nvidia, collective<loadMatrices<false>>},
    {"nvvm.ldmatrix.sync.aligned.m8n8.x1.trans.b16", Nvidia, collective<loadMatrices<true>>},
    {"nvvm.ldmatrix.sync.aligned.m8n8.x2.trans.b16", Nvidia, collective<loadMatrices<true>>},
    {"nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16", Nvidia, collective<loadMatrices<true>>},
    {"nvvm.mma.m16n8k8.row.col.tf32", Nvidia, collective<multiply<kMma16x8<8>, TF32>>},
    {"nvvm.mma.m16n8k16.row.col.bf16", Nvidia, collective<multiply<kMma16x8<16>, BF16>>},
    {"nvvm.mma.m16n8k32.row.col.f32.e4m3.e4m3.f32", Chips(Ada | Sm100 | Sm120),
     collective<multiply<kMma16x8<32>, E4M3>>},
    {"nvvm.mma.block.scale.m16n8k32.row.col.mxf8f6f4.scale.1x.f32.e4m3.e4m3.f32.ue8m0", Sm120,
     collective<multiplyScaled<32, E4M3, E8M0, 1>>},
    {"nvvm.mma.block.scale.m16n8k64.row.col.mxf4nvf4.scale.2x.f32.e2m1.e2m1.f32.ue8m0", Sm120,
     collective<multiplyScaled<64, E2M1, E8M0, 2>>},
    {"nvvm.mma.block.scale.m16n8k64.row.col.mxf4nvf4.scale.4x.f32.e2m1.e2m1.f32.ue4m3", Sm120,
     collective<multiplyScaled<64, E2M1, E4M3, 4>>},
    {"nvvm.mma.m16n8k16.row.col.f32.f32", Nvidia, collective<multiply<kMma16x8<16>, F16>>},

    {"nvvm.cp.async.ca.shared.global.4", Nvidia, copyAsync<4, false>},
    {"nvvm.cp.async.ca.shared.global.8", Nvidia, copyAsync<8, false>},
    {"nvvm.cp.async.ca.shared.global.16", Nvidia, copyAsync<16, false>},
    {"nvvm.cp.async.cg.shared.global.16", Nvidia, copyAsync<16, false>},
    {"nvvm.cp.async.ca.shared.global.4.s", Nvidia, copyAsync<4, true>},
    {"nvvm.cp.async.ca.shared.global.8.s", Nvidia, copyAsync<8, true>},
    {"nvvm.cp.async.ca.shared.global.16.s", Nvidia, copyAsync<16, true>},
    {"nvvm.cp.async.cg.shared.global.16.s", Nvidia, copyAsync<16, true>},
    {"nvvm.cp.async.commit.group", Nvidia, commitCopies},
    {"nvvm.cp.async.wait.group", Nvidia, waitForCopies},

    {kAssembly, Hopper, collective<runStatement>},
    {"nvvm.elect.sync", WithBulkCopies, withAllMembers<elect>},
    {"nvvm.prmt", Nvidia, permuteBytes},
    {"nvvm.e4m3x2.to.f16x2.rn", WithBulkCopies, widenPair},
    {"nvvm.stmatrix.sync.aligned.m8n8.x4.b16", WithBulkCopies, collective<storeMatrices<false>>},
    {"nvvm.stmatrix.sync.aligned.m8n8.x4.trans.b16", WithBulkCopies,
     collective<storeMatrices<true>>},

    {"nvvm.barrier.cluster.arrive", WithBulkCopies, arriveInCluster},
    {"nvvm.barrier.cluster.wait", WithBulkCopies, waitInCluster},
    {"nvvm.mapa.shared.cluster", WithBulkCopies, mapToBlock},
    {"nvvm.mbarrier.init.shared", WithBulkCopies, initMbarrier},
    {"nvvm.mbarrier.inval.shared", WithBulkCopies, invalidateMbarrier},
    {"nvvm.mbarrier.arrive.shared", WithBulkCopies, arriveOnce},
    {"nvvm.mbarrier.arrive.scope.cta.space.cluster", WithBulkCopies, arriveWithCount},
    {"nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta", WithBulkCopies, arriveExpectingBytes},
    {"nvvm.mbarrier.try.wait.parity.tl.scope.cta.space.cta", WithBulkCopies, awaitParity},
    {"nvvm.cp.async.mbarrier.arrive.shared", WithBulkCopies, arriveAfterCopies},

    {"nvvm.cp.async.bulk.tensor.g2s.tile.2d", WithBulkCopies, ofRank<loadBox, 2>},
    {"nvvm.cp.async.bulk.tensor.g2s.tile.3d", WithBulkCopies, ofRank<loadBox, 3>},
    {"nvvm.cp.async.bulk.tensor.g2s.tile.4d", WithBulkCopies, ofRank<loadBox, 4>},
    {"nvvm.cp.async.bulk.tensor.g2s.tile.5d", WithBulkCopies, ofRank<loadBox, 5>},
    {"nvvm.cp.async.bulk.tensor.s2g.tile.2d", WithBulkCopies, ofRank<storeBox, 2>},
    {"nvvm.cp.async.bulk.tensor.s2g.tile.3d", WithBulkCopies, ofRank<storeBox, 3>},
    {"nvvm.cp.async.bulk.tensor.s2g.tile.4d", WithBulkCopies, ofRank<storeBox, 4>},
    {"nvvm.cp.async.bulk.tensor.s2g.tile.5d", WithBulkCopies, ofRank<storeBox, 5>},
    {"nvvm.cp.async.bulk.commit.group", WithBulkCopies, commitBulkStores},
    {"nvvm.cp.async.bulk.wait.group.read", WithBulkCopies, waitForBulkStores},

    {"nvvm.fence.proxy.async.shared_cta", WithBulkCopies, collective<fenceProxy>},

    // Launches do not overlap, and registers are not counted.
    {"nvvm.griddepcontrol.wait", WithBulkCopies, nullptr},
    {"nvvm.griddepcontrol.launch.dependents", WithBulkCopies, nullptr},
    {"nvvm.setmaxnreg.inc.sync.aligned.u32", WithBulkCopies, nullptr},
    {"nvvm.setmaxnreg.dec.sync.aligned.u32", WithBulkCopies, nullptr},
    {"nvvm.prefetch.tensormap", WithBulkCopies, nullptr},
    {"nvvm.fence.mbarrier_init.release.cluster", WithBulkCopies, nullptr},
};

} // namespace

llvm::ArrayRef<Operation> gg::emulator::nvidiaOperations() { return kOperations; }
