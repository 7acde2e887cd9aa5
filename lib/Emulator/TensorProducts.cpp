//===- TensorProducts.cpp - tcgen05's products, and the copies of their scales -===//

#include "Descriptor.h"
#include "TensorMemory.h"

using namespace gg::emulator;

namespace {

constexpr int kRows = TensorMemory::kLanes, kMostDepth = 64, kColumnStep = 16;

/// What the wave has issued before is done by the time that this runs.
TensorAccess issue(Lane &lane, int group, int rank) {
  // A lane that fails is not unwound, so the clock cannot lie on its stack.
  static thread_local Clock clock;
  const Stamp stamp = lane.wave->products.issue(lane.block->cluster);
  clock = lane.wave->tensorClock;
  clock.pass(stamp);
  return {lane, memberOf(lane, group, rank), stamp, clock};
}

/// The matrix of a descriptor among the lane's operands, in one block of a group.
Descriptor describe(Lane &lane, int operand, bool transposed, int group, int rank) {
  Descriptor matrix(lane, lane.operand<uint64_t>(8 + 8 * operand), 1, transposed);
  if (group > 1)
    matrix.start = toClusterAddress(matrix.start, rank);
  return matrix;
}

/// Operands: the sums, two matrix descriptors, the instruction descriptor, and whether it adds.
/// Then its kind, or else the two scales. Then the size of its group of blocks. Each block of a
/// pair has its own A, sums and scales, and half of B.
class Product {
public:
  Product(Lane &lane, ProductKind kind, int group, int rank)
      : access(issue(lane, group, rank)), lane(lane), kind(kind), group(group), rank(rank),
        bits(lane.operand<uint32_t>(24)), columns(8 * field(17, 6)) {}

  void run() {
    const bool plain = kind == ProductKind::Plain;
    // Neither sparse, saturated nor negated; sums of f32; 128 rows a block; and one type for A and
    // B.
    const uint32_t fixed = plain ? 0xff80607f : 0x9f00604f,
                   wanted = group * kRows / 16 << 24 | plain << 4;
    const int type = field(7, 3);
    if ((bits & fixed) != wanted || type != field(10, 3) || columns == 0 ||
        columns > kMostColumns || columns % kColumnStep != 0)
      refuse();
    const bool powers = field(23, 1), alongK = field(15, 2) == 0;
    constexpr int kHalves = 0, kBytes = 2;
    const int of = plain ? lane.operand<int>(32) : -1;
    if (of == kHalves && type <= 1)
      return type == 0 ? multiply<F16>() : multiply<BF16>();
    if (of == kBytes && type == 0)
      return multiply<E4M3>();
    if (kind == ProductKind::Mxfp8 && type == 0 && powers)
      return multiply<E4M3>(1);
    if (kind == ProductKind::Fp4By32 && type == 1 && powers && alongK)
      return multiply<E2M1>(2);
    if (kind == ProductKind::Fp4By16 && type == 1 && alongK)
      return multiply<E2M1>(4);
    refuse();
  }

private:
  [[noreturn]] void refuse() {
    lane.fail("gives tcgen05.mma the instruction descriptor %#x, which is wrong or not emulated",
              bits);
  }

  int field(int first, int count) const { return int(bits >> first & ((1 << count) - 1)); }

  /// A row's scales are bytes of one word, of which each quarter of the lanes has a copy.
  void readScales(int operand, int count, int blocks, double *scales) {
    const int byte = field(operand == 0 ? 29 : 4, 2);
    if (byte % blocks != 0)
      refuse();
    for (int row = 0; row < count; ++row) {
      auto copy = [&](int quarter) {
        return access.read(tensorAddress(lane.operand<uint32_t>(32 + 8 * operand),
                                         quarter * kQuarterLanes + row % kQuarterLanes,
                                         row / kQuarterLanes),
                           1) +
               byte;
      };
      const char *own = copy(0);
      for (int quarter = 1; quarter < 4; ++quarter)
        if (std::memcmp(own, copy(quarter), blocks) != 0)
          lane.fail("gives tcgen05.mma scales that differ between the quarters of tensor memory");
      for (int block = 0; block < blocks; ++block) {
        if (!field(23, 1) && (own[block] & 0x80) != 0)
          lane.fail("gives an mma a ue4m3 scale whose top bit is set");
        scales[block * kMostColumns + row] =
            field(23, 1) ? element<E8M0>(own, block) : element<E4M3>(own, block);
      }
    }
  }

  /// With `blocks` scales in each row.
  template <typename Type>
  void multiply(int blocks = 0) {
    // A lane's stack has no room for these.
    static thread_local std::vector<float> values(size_t(2) * kMostDepth * kMostColumns);
    static thread_local std::vector<double> scales(size_t(2) * 4 * kMostColumns);
    constexpr int kDepth = 256 / Type::kBits;
    float *const a = values.data(), *const b = a + kMostDepth * kMostColumns;
    double *const ofA = scales.data(), *const ofB = ofA + 4 * kMostColumns;
    const int share = columns / group;
    if (field(16, 1) && share * Type::kBits % 128 != 0)
      refuse();
    describe(lane, 0, field(15, 1), group, rank)
        .read<Type>(lane, 0, kRows, kDepth, access.stamp, a);
    for (int holder = 0; holder < group; ++holder)
      describe(lane, 1, field(16, 1), group, holder)
          .read<Type>(lane, 0, share, kDepth, access.stamp, b + ptrdiff_t(holder) * share);
    if (blocks > 0) {
      readScales(0, kRows, blocks, ofA);
      readScales(1, columns, blocks, ofB);
    }
    for (int m = 0; m < kRows; ++m) {
      const uint32_t row = tensorAddress(lane.operand<uint32_t>(), m, 0);
      auto add = [&](float *__restrict to, int first, int end) {
        for (int k = first; k < end; ++k)
          for (int n = 0; n < columns; ++n)
            to[n] += a[k * kMostColumns + m] * b[k * kMostColumns + n];
      };
      float sums[kMostColumns] = {};
      if (lane.operand<uint32_t>(28))
        std::memcpy(sums, access.read(row, columns), size_t(4) * columns);
      add(sums, 0, blocks == 0 ? kDepth : 0);
      for (int block = 0; block < blocks; ++block) {
        float part[kMostColumns] = {};
        add(part, block * kDepth / blocks, (block + 1) * kDepth / blocks);
        for (int n = 0; n < columns; ++n)
          sums[n] = float(sums[n] +
                          part[n] * ofA[block * kMostColumns + m] * ofB[block * kMostColumns + n]);
      }
      access.write(row, columns, sums);
    }
  }

  const TensorAccess access;
  Lane &lane;
  const ProductKind kind;
  const int group, rank;
  const uint32_t bits;
  const int columns;
};

} // namespace

void gg::emulator::multiplyInTensorMemory(Lane &lane, ProductKind kind) {
  const int group = lane.operand<int>(kind == ProductKind::Plain ? 36 : 48);
  for (int rank = 0; rank < group; ++rank)
    Product(lane, kind, group, rank).run();
}

/// Operands: the address, and a matrix descriptor of 32 rows of 16 bytes.
void gg::emulator::copyScales(Lane &lane, int group) {
  for (int rank = 0; rank < group; ++rank) {
    const TensorAccess access = issue(lane, group, rank);
    const Descriptor source = describe(lane, 0, false, group, rank);
    for (int row = 0; row < TensorMemory::kLanes; ++row)
      access.write(
          tensorAddress(lane.operand<uint32_t>(), row, 0), 4,
          lane.readShared(source.addressOf(row % kQuarterLanes, 0, 8), 16, 16, access.stamp));
  }
}

/// Operands: the mbarrier, and a mask of blocks.
void gg::emulator::commitProducts(Lane &lane, int group, bool multicast) {
  memberOf(lane, group, 0);
  WaveState &wave = *lane.wave;
  wave.products.commit();
  auto arrive = [&](uint32_t address) {
    Mbarrier &barrier = mbarrierAt(lane, address);
    wave.products.wait(barrier.arrived, 0);
    barrier.arrived.join(wave.tensorClock);
    wave.publish(barrier.arrived);
    countOn(lane, barrier, 1, 0);
  };
  if (!multicast)
    return arrive(lane.operand<uint32_t>());
  for (uint32_t mask = lane.operand<uint16_t>(8); mask != 0; mask &= mask - 1)
    arrive(toClusterAddress(lane.operand<uint32_t>(), llvm::countr_zero(mask)));
}
