//===- BulkCopies.cpp - The tensor memory accelerator ---------------------===//

#include "Hopper.h"

#include "gg/Runtime/TensorMap.h"

using namespace gg::emulator;

namespace {

constexpr int kUnit = 16, kLongestRow = 128, kMostRows = 256;

/// The box that a copy's operands name: a map's address, and then its coordinates.
class Box {
public:
  Box(Lane &lane, int operand, int rank) : lane(lane) {
    constexpr int kMapAlignment = 64;
    std::memcpy(&map,
                lane.global(lane.operand<uint64_t>(operand), sizeof(map), kMapAlignment, false),
                sizeof(map));
    if (map.rank != uint32_t(rank))
      lane.fail("gives %d coordinates to a tensor map of rank %u", rank, map.rank);
    if (map.boxRows > kMostRows || map.rowBytes > kLongestRow)
      lane.fail("copies a box of %u rows of %u bytes, which is too large", map.boxRows,
                map.rowBytes);
    for (int dim = 0; dim < rank; ++dim)
      start[dim] = lane.operand<int32_t>(operand + 8 + 4 * dim);
    if (start[0] < 0 || start[0] * elementBytes() % kUnit != 0)
      lane.fail("copies a box whose first column is not at a multiple of 16 bytes");
  }

  int rows() const { return int(map.boxRows); }
  int rowBytes() const { return int(map.rowBytes); }
  bool startsBelowZero() const { return *std::min_element(start, start + map.rank) < 0; }

  /// The part of a row that is within the map's bounds. As on an H100, its address wraps around,
  /// and a store finishes the 16 bytes in which the row ends.
  llvm::MutableArrayRef<char> inMemory(int row, bool write) const {
    int64_t bytes = std::min<int64_t>(rowBytes(), (map.sizes[0] - start[0]) * elementBytes());
    if (write && bytes > 0)
      bytes = int64_t(llvm::alignTo(bytes, kUnit));
    uint64_t address = reinterpret_cast<uint64_t>(map.address) + start[0] * elementBytes();
    for (uint32_t dim = 1; dim < map.rank; ++dim) {
      const uint64_t index = start[dim] + (dim == 1 ? row : 0);
      if (index >= map.sizes[dim] || bytes <= 0)
        return {};
      address += index * map.strides[dim - 1];
    }
    return {lane.global(address, int(bytes), kUnit, write), size_t(bytes)};
  }

  /// Where 16 bytes of a row lie, if the box starts at `address` of shared memory.
  uint32_t inShared(uint32_t address, int row, int byte) const {
    if (address % kLongestRow != 0)
      lane.fail("copies a box at a shared address that is not aligned to 128");
    return swizzle(address + row * rowBytes() + byte, rowBytes());
  }

private:
  int64_t elementBytes() const { return map.rowBytes / map.boxColumns; }

  Lane &lane;
  gg::TensorMap map;
  int64_t start[5] = {};
};

void loadInto(Lane &lane, const Box &box, uint32_t address, uint32_t barrierAddress) {
  Mbarrier &barrier = mbarrierAt(lane, barrierAddress);
  Stamp landing = barrier.current();
  landing.bulk = true;
  for (int row = 0; row < box.rows(); ++row) {
    char values[kLongestRow] = {};
    llvm::copy(box.inMemory(row, false), values);
    for (int byte = 0; byte < box.rowBytes(); byte += kUnit)
      lane.writeShared(box.inShared(address, row, byte), kUnit, kUnit, values + byte, landing);
  }
  countOn(lane, barrier, 0, box.rows() * box.rowBytes());
}

} // namespace

/// Operands: destination, mbarrier, the box, a mask of blocks, a hint, and whether the mask counts.
void gg::emulator::loadBox(Lane &lane, int rank) {
  const Box box(lane, 16, rank);
  const auto address = lane.operand<uint32_t>(), barrier = lane.operand<uint32_t>(8);
  const int rest = 24 + 4 * rank;
  if (!lane.operand<uint32_t>(rest + 12))
    return loadInto(lane, box, address, barrier);
  for (uint32_t mask = lane.operand<uint16_t>(rest); mask != 0; mask &= mask - 1) {
    const int block = llvm::countr_zero(mask);
    loadInto(lane, box, toClusterAddress(address, block), toClusterAddress(barrier, block));
  }
}

/// Operands: source, and the box.
void gg::emulator::storeBox(Lane &lane, int rank) {
  const Box box(lane, 8, rank);
  if (box.startsBelowZero())
    lane.fail("stores a box at a negative coordinate");
  const Stamp stamp = lane.bulkStores.issue(lane.block->cluster);
  for (int row = 0; row < box.rows(); ++row) {
    char values[kLongestRow];
    for (int byte = 0; byte < box.rowBytes(); byte += kUnit)
      std::memcpy(
          values + byte,
          lane.readShared(box.inShared(lane.operand<uint32_t>(), row, byte), kUnit, kUnit, stamp),
          kUnit);
    const llvm::MutableArrayRef<char> target = box.inMemory(row, true);
    std::copy_n(values, target.size(), target.begin());
  }
}
