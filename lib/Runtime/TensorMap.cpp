//===- TensorMap.cpp - What a descriptor of whole-tile copies says --------===//

#include "gg/Runtime/TensorMap.h"

using namespace gg;

namespace {

constexpr uint64_t kStrideLimit = uint64_t(1) << 40;
// The construction that LaunchPlan.h describes.
constexpr uint64_t kRaggedRows = uint64_t(1) << 30;
constexpr uint64_t kRaggedOuter = 0x7fff0000;
constexpr uint64_t kRaggedStrides = uint64_t(1) << 34;

/// A map has no elements smaller than a byte.
int64_t mapColumns(int64_t elements, int bits) {
  return bits < 8 ? toBytes(elements, bits) : elements;
}

} // namespace

Status TensorMap::setBuffer(const BufferPlan &plan, const GgBuffer &buffer, int bits, bool ragged) {
  const int rowDim = 2 * int(buffer.rank) - 3 - plan.contiguousDim;
  const uint64_t columns = mapColumns(buffer.sizes[plan.contiguousDim], bits);
  const uint64_t rows = buffer.sizes[rowDim], groups = buffer.sizes[0];
  const uint64_t rowStride = toBytes(buffer.strides[rowDim], bits);
  const uint64_t batchStride = buffer.rank == 3 ? toBytes(buffer.strides[0], bits) : 0;
  if (rowStride >= (ragged ? kRaggedStrides : kStrideLimit) || batchStride >= kStrideLimit)
    return invalidArgument(plan.name + ": a stride is too large for a tensor map");

  if (ragged)
    *this = {buffer.data,
             {columns, kRaggedRows, kRaggedOuter, kRaggedOuter, groups},
             {rowStride, rowStride, kRaggedStrides - rowStride, batchStride},
             uint32_t(buffer.rank + 2)};
  else
    *this = {buffer.data, {columns, rows, groups}, {rowStride, batchStride}, uint32_t(buffer.rank)};
  return {};
}

void TensorMap::setBox(const ArgumentPlan &argument, int bits) {
  boxColumns = mapColumns(argument.boxColumns, bits);
  boxRows = argument.boxRows;
  rowBytes = toBytes(argument.boxColumns, bits);
}
