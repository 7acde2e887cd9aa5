//===- AmdOperations.cpp - AMDGPU's intrinsics, after the ISA guides ------===//

#include "Matrix.h"
#include "Operations.h"

#include <algorithm>

using namespace gg::emulator;
using Wave = llvm::MutableArrayRef<Lane>;

namespace {

//===----------------------------------------------------------------------===//
// Across lanes
//===----------------------------------------------------------------------===//

void requireUniform(Wave wave, int offset, int bytes, const char *what) {
  for (Lane &lane : wave)
    if (std::memcmp(lane.mailbox + offset, wave[0].mailbox + offset, bytes) != 0)
      lane.fail("gives %s that is not uniform", what);
}

/// The hardware would take the first lane's value; kernels use it only to say that all agree.
void readFirstLane(Wave wave, int bytes) {
  requireUniform(wave, 0, bytes, "readfirstlane a value");
}

void readLane(Wave wave, int bytes) {
  int indexOffset = (bytes + 3) / 4 * 4;
  requireUniform(wave, indexOffset, 4, "readlane a lane number");
  const Lane &source = wave[wave[0].operand<uint32_t>(indexOffset) % wave.size()];
  for (Lane &lane : wave)
    std::memmove(lane.mailbox, source.mailbox, bytes);
}

/// Operands: four times the source lane, and the value.
void permuteLanes(Wave wave, int) {
  exchange(wave, 4, [&](const Lane &lane) { return lane.operand<uint32_t>() / 4 % wave.size(); });
}

/// Operands: the high word, the low word, and a selector for each byte of the result.
void permuteBytes(Lane &lane, int) {
  uint64_t source = uint64_t(lane.operand<uint32_t>()) << 32 | lane.operand<uint32_t>(4);
  for (int byte = 0; byte < 4; ++byte) {
    int selector = lane.operand<uint8_t>(8 + byte);
    bool ones = selector >= 12 ? selector > 12 : source >> (selector % 4 * 16 + 15) & 1;
    lane.setResult(uint8_t(selector < 8 ? source >> 8 * selector : ones ? 0xff : 0), byte);
  }
}

//===----------------------------------------------------------------------===//
// Barriers
//===----------------------------------------------------------------------===//

void fence(Lane &lane, int) { lane.unfenced = false; }

/// s_barrier does not wait for the wave's own LDS accesses; the fence before it does.
void requireFenced(Lane &lane) {
  if (lane.unfenced)
    lane.fail("comes to a barrier with no fence after its last access to shared memory");
}

void barrier(Lane &lane, int) {
  requireFenced(lane);
  lane.meetBlock();
}

void requireWorkgroupBarrier(Lane &lane) {
  if (lane.operand<int16_t>() != -1)
    lane.fail("uses a named barrier, which is not emulated");
}

void signalBarrier(Lane &lane, int) {
  requireWorkgroupBarrier(lane);
  requireFenced(lane);
  if (std::exchange(lane.signalled, true))
    lane.fail("signals a barrier twice");
}

void waitAtBarrier(Lane &lane, int) {
  requireWorkgroupBarrier(lane);
  lane.takeSignal();
  lane.meetBlock();
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

/// Whether the last word of a resource describes raw bytes, checked against num_records.
bool isRawBuffer(Chips chips, uint32_t flags) {
  auto field = [&](int low, int bits) { return flags >> low & ((1U << bits) - 1); };
  bool addsLaneIndex = field(23, 1), isImage = field(30, 2);
  // A format of 0 marks a resource as unbound. RDNA also selects the bounds check.
  bool bounded = chips == Cdna ? field(15, 4) != 0 : field(12, 6) != 0 && field(28, 2) == 3;
  return bounded && !addsLaneIndex && !isImage;
}

/// Operands: base, stride, num_records and flags.
template <Chips Family>
void makeResource(Lane &lane, int) {
  std::pair resource(lane.operand<uint64_t>(), lane.operand<uint64_t>(12));
  if (lane.operand<uint16_t>(8) != 0)
    lane.fail("makes a buffer resource with a stride, which is not emulated");
  if (!isRawBuffer(Family, lane.operand<uint32_t>(20)))
    lane.fail("makes a buffer resource whose flags 0x%x do not bound a raw buffer on this chip",
              lane.operand<uint32_t>(20));
  // Making a resource is speculated, so a size too large for its field is cut, not refused.
  resource.second = uint32_t(resource.second);
  Block &block = *lane.block;
  auto [entry, added] = block.resourcePlaces.try_emplace(resource, block.resources.size());
  if (added)
    block.resources.push_back(resource);
  lane.setResult(uint64_t(entry->second));
}

struct BufferPart {
  char *memory;
  int bytes;
};

/// The part in range of an access whose operands, from `first` on, are the resource, `between`
/// other bytes, offset and soffset.
BufferPart partInRange(Lane &lane, int first, int bytes, bool write, int between = 0) {
  uint64_t place = lane.operand<uint64_t>(first);
  if (place >= lane.block->resources.size())
    lane.fail("uses a buffer resource that it did not make");
  if (lane.operand<uint32_t>(first + between + 12) != 0)
    lane.fail("uses an soffset, which only some chips check against the buffer's size");
  auto [base, size] = lane.block->resources[place];
  uint32_t offset = lane.operand<uint32_t>(first + between + 8);
  if (offset >= size)
    return {nullptr, 0};
  // The range is checked for each dword.
  int unit = std::min(bytes, 4), inRange = int(std::min<uint64_t>(bytes, size - offset));
  if (inRange % unit != 0)
    lane.fail("accesses a dword that straddles the end of its buffer, on which chips differ");
  return {lane.global(base + offset, inRange, unit, write), inRange};
}

void loadFromBuffer(Lane &lane, int bytes) {
  BufferPart part = partInRange(lane, 0, bytes, false);
  std::memset(lane.mailbox, 0, bytes);
  std::copy_n(part.memory, part.bytes, lane.mailbox);
}

void storeToBuffer(Lane &lane, int bytes) {
  BufferPart part = partInRange(lane, (bytes + 3) / 4 * 4, bytes, true);
  std::copy_n(lane.mailbox, part.bytes, part.memory);
}

/// Operands: the resource, an address in LDS, the size, offset, soffset and a constant offset.
void loadDirectly(Wave wave, int) {
  requireUniform(wave, 8, 4, "a direct load an address");
  for (Lane &lane : wave) {
    const int bytes = lane.operand<int>(16);
    if ((bytes != 4 && bytes != 16) || lane.operand<int>(28) != 0)
      lane.fail("gives a direct load a size or a constant offset that is not emulated");
    AsyncCopy copy = {
        lane.operand<uint32_t>(8) + lane.index * bytes, bytes, lane.committedGroups++, {}};
    const BufferPart part = partInRange(lane, 0, bytes, false, 12);
    std::copy_n(part.memory, part.bytes, copy.value);
    lane.start(copy);
  }
}

/// Other accesses count too, so a card's wait may cover more direct loads than this one does.
void waitForCounters(Lane &lane, int) {
  const auto fields = lane.operand<uint32_t>();
  lane.awaitCopies(int((fields & 15) | (fields >> 14 & 3) << 4));
  if ((fields >> 8 & 15) == 0)
    lane.unfenced = false;
}

//===----------------------------------------------------------------------===//
// Matrices
//===----------------------------------------------------------------------===//

/// The 8 bytes of each 16 lanes, one after the other, are rows of 16 elements.
template <typename Element>
void loadColumns(Wave wave, int) {
  constexpr int kRows = 8 / sizeof(Element);
  Element rows[4][kRows][16];
  for (Lane &lane : wave)
    std::memcpy(reinterpret_cast<char *>(rows) + ptrdiff_t(8) * lane.index,
                lane.readShared(lane.operand<uint32_t>(), 8, 8), 8);
  for (Lane &lane : wave)
    for (int row = 0; row < kRows; ++row)
      lane.setResult(rows[lane.index / 16][row][lane.index % 16], row * sizeof(Element));
}

template <int K, typename Type>
void mfma(Wave wave, int bytes) {
  // A, B and C are followed by cbsz, abid and blgp.
  constexpr int modifiers = Matrices<kMfma16x16<K>, Type>::kRest;
  if (wave[0].operand<std::array<int, 3>>(modifiers) != std::array<int, 3>{})
    wave[0].fail("gives an MFMA a broadcast modifier, which is not emulated");
  multiply<kMfma16x16<K>, Type>(wave, bytes);
}

/// A, B and C are followed by the formats of A and B, and by a byte selector and a scale for each.
template <const MatrixLayout &L, typename Type>
void scaledMfma(Wave wave, int) {
  constexpr int rest = Matrices<L, Type>::kRest, format = std::is_same_v<Type, E2M1> ? 4 : 0;
  const auto modifiers = wave[0].operand<std::array<int, 5>>(rest);
  if (modifiers[0] != format || modifiers[1] != format || modifiers[2] != 0 || modifiers[4] != 0)
    wave[0].fail("gives a scaled MFMA a format or a byte selector that is not emulated");
  Matrices<L, Type>(wave).template multiplyScaled<E8M0>(kMfmaScales, 4, rest + 12, rest + 20);
}

template <typename Type>
void wmmaRdna3(Wave wave, int bytes) {
  for (Lane &lane : wave.drop_front(16))
    if (std::memcmp(lane.mailbox, wave[lane.index - 16].mailbox, 64) != 0)
      lane.fail("gives a WMMA another A or B than lane %d does", lane.index - 16);
  multiply<kWmmaRdna3, Type>(wave, bytes);
}

constexpr Operation kOperations[] = {
    {"amdgcn.workitem.id.x", Amd, threadIndex},
    {"amdgcn.workgroup.id.x", Amd, blockIndex},
    {"amdgcn.ballot", Amd, collective<ballot<0>>},
    {"amdgcn.ds.bpermute", Amd, collective<permuteLanes>},
    {"amdgcn.readlane", Amd, collective<readLane>},
    {"amdgcn.readfirstlane", Amd, collective<readFirstLane>},
    {"amdgcn.perm", Amd, permuteBytes},

    {"amdgcn.exp2.f32", Amd, approximate<binaryPower>},
    {"amdgcn.rcp.f32", Amd, approximate<reciprocal>},
    {"amdgcn.sqrt.f32", Amd, approximate<root>},
    {"amdgcn.rsq.f32", Amd, approximate<reciprocalRoot>},

    {kReleaseFence, Amd, fence},
    {"amdgcn.s.waitcnt", Cdna, waitForCounters},
    {"amdgcn.s.waitcnt", Rdna3, fence},
    {"amdgcn.s.wait.dscnt", Rdna4, fence},
    {"amdgcn.s.barrier", Amd, barrier},
    {"amdgcn.s.barrier.signal", Rdna4, signalBarrier},
    {"amdgcn.s.barrier.wait", Rdna4, waitAtBarrier},
    {"amdgcn.wave.barrier", Amd, collective<nothing>},
    {"amdgcn.sched.barrier", Amd, nullptr},
    {"amdgcn.sched.group.barrier", Amd, nullptr},
    {"amdgcn.s.setprio", Amd, nullptr},
    {"amdgcn.iglp.opt", Amd, nullptr},

    {"amdgcn.make.buffer.rsrc", Cdna, makeResource<Cdna>},
    {"amdgcn.make.buffer.rsrc", Rdna, makeResource<Rdna>},
    {"amdgcn.raw.ptr.buffer.load", Amd, loadFromBuffer},
    {"amdgcn.raw.ptr.buffer.store", Amd, storeToBuffer},
    {"amdgcn.raw.ptr.buffer.load.lds", Cdna4, collective<loadDirectly>},
    {"amdgcn.ds.read.tr16.b64", Cdna4, collective<loadColumns<uint16_t>>},
    {"amdgcn.ds.read.tr8.b64", Cdna4, collective<loadColumns<uint8_t>>},

    {"amdgcn.mfma.f32.16x16x4f32", Cdna, collective<mfma<4, F32>>},
    {"amdgcn.mfma.f32.16x16x16f16", Cdna2, collective<mfma<16, Flushed<F16, 0x7c00>>>},
    {"amdgcn.mfma.f32.16x16x16bf16.1k", Cdna2, collective<mfma<16, Flushed<BF16, 0x7f80>>>},
    {"amdgcn.mfma.f32.16x16x16f16", Chips(Cdna3 | Cdna4), collective<mfma<16, F16>>},
    {"amdgcn.mfma.f32.16x16x16bf16.1k", Chips(Cdna3 | Cdna4), collective<mfma<16, BF16>>},
    {"amdgcn.mfma.f32.16x16x32.f16", Cdna4, collective<mfma<32, F16>>},
    {"amdgcn.mfma.f32.16x16x32.bf16", Cdna4, collective<mfma<32, BF16>>},
    {"amdgcn.mfma.f32.16x16x32.fp8.fp8", Cdna3, collective<mfma<32, E4M3Fnuz>>},
    {"amdgcn.mfma.scale.f32.16x16x128.f8f6f4.v8i32.v8i32", Cdna4,
     collective<scaledMfma<kMfma16x16x128Fp8, E4M3>>},
    {"amdgcn.mfma.scale.f32.16x16x128.f8f6f4.v4i32.v4i32", Cdna4,
     collective<scaledMfma<kMfma16x16<128>, E2M1>>},
    {"amdgcn.wmma.f32.16x16x16.f16", Rdna3, collective<wmmaRdna3<F16>>},
    {"amdgcn.wmma.f32.16x16x16.bf16", Rdna3, collective<wmmaRdna3<BF16>>},
    {"amdgcn.wmma.f32.16x16x16.f16", Rdna4, collective<multiply<kWmmaRdna4, F16>>},
    {"amdgcn.wmma.f32.16x16x16.bf16", Rdna4, collective<multiply<kWmmaRdna4, BF16>>},
    {"amdgcn.wmma.f32.16x16x16.fp8.fp8", Rdna4, collective<multiply<kWmmaRdna4Fp8, E4M3>>},
};

} // namespace

llvm::ArrayRef<Operation> gg::emulator::amdOperations() { return kOperations; }
