//===- TensorMaps.cpp - Descriptors for whole-tile copies -----------------===//

#include "TensorMaps.h"

#include "CudaDriver.h"

#include <cstring>

using namespace gg;
using namespace gg::cuda;

namespace {

constexpr size_t kMapBytes = 128;
constexpr uint64_t kStrideLimit = uint64_t(1) << 40;
// The construction that LaunchPlan.h describes.
constexpr uint64_t kRaggedRows = uint64_t(1) << 30;
constexpr uint64_t kRaggedOuter = 0x7fff0000;
constexpr uint64_t kRaggedStrides = uint64_t(1) << 34;

/// Everything that a map depends on. It has no padding, so it is compared as bytes.
struct Description {
  uint64_t context;
  void *address;
  uint64_t sizes[5];
  uint64_t strides[4];
  uint32_t boxColumns, boxRows;
  uint16_t rank, swizzle;
  int32_t type;
};
static_assert(std::has_unique_object_representations_v<Description>);

/// An allocator hands the same addresses out again and again, so most maps have been made before.
struct CachedMap {
  alignas(kMapBytes) unsigned char map[kMapBytes];
  Description description;
};
using Cache = std::array<CachedMap, 512>;

Cache &cacheOfThread() {
  thread_local const std::unique_ptr<Cache> cache = std::make_unique<Cache>();
  return *cache;
}

int mapType(std::string_view type) {
  if (type == "bf16")
    return kMapBFloat16;
  if (type == "f16")
    return kMapFloat16;
  if (type == "f32")
    return kMapFloat32;
  if (type == "i32")
    return kMapInt32;
  return type == "i64" ? kMapInt64 : kMapByte;
}

/// A map has no elements smaller than a byte.
int64_t mapColumns(int64_t elements, int bits) {
  return bits < 8 ? toBytes(elements, bits) : elements;
}

void describeBox(const ArgumentPlan &argument, int bits, Description &description) {
  const int64_t rowBytes = toBytes(argument.boxColumns, bits);
  description.boxColumns = mapColumns(argument.boxColumns, bits);
  description.boxRows = argument.boxRows;
  description.swizzle = rowBytes == 32   ? kMapSwizzle32
                        : rowBytes == 64 ? kMapSwizzle64
                                         : kMapSwizzle128;
}

/// Describes everything but the box.
Status describeBuffer(const BufferPlan &plan, const GgBuffer &buffer, int bits, bool ragged,
                      Description &description) {
  const int rowDim = 2 * int(buffer.rank) - 3 - plan.contiguousDim;
  const uint64_t columns = mapColumns(buffer.sizes[plan.contiguousDim], bits);
  const uint64_t rowStride = toBytes(buffer.strides[rowDim], bits);
  const uint64_t batchStride = buffer.rank == 3 ? toBytes(buffer.strides[0], bits) : 0;
  if (rowStride >= (ragged ? kRaggedStrides : kStrideLimit) || batchStride >= kStrideLimit)
    return invalidArgument(plan.name + ": a stride is too large for a tensor map");

  if (ragged)
    description = {0,
                   buffer.data,
                   {columns, kRaggedRows, kRaggedOuter, kRaggedOuter, uint64_t(buffer.sizes[0])},
                   {rowStride, rowStride, kRaggedStrides - rowStride, batchStride},
                   0,
                   0,
                   uint16_t(buffer.rank + 2),
                   0,
                   mapType(plan.type)};
  else
    description = {0,
                   buffer.data,
                   {columns, uint64_t(buffer.sizes[rowDim]), uint64_t(buffer.sizes[0])},
                   {rowStride, batchStride},
                   0,
                   0,
                   uint16_t(buffer.rank),
                   0,
                   mapType(plan.type)};
  return {};
}

Status encode(const Description &description, CachedMap &cached) {
  const uint32_t box[5] = {description.boxColumns, description.boxRows, 1, 1, 1};
  const uint32_t steps[5] = {1, 1, 1, 1, 1};
  const Driver &cu = driver();
  cached.description = {};
  GG_TRY(cu.check(cu.cuTensorMapEncodeTiled(cached.map, description.type, description.rank,
                                            description.address, description.sizes,
                                            description.strides, box, steps, kMapNoInterleave,
                                            description.swizzle, kMapPromote256, kMapFillZero),
                  "encode a tensor map"));
  cached.description = description;
  return {};
}

} // namespace

Status cuda::fillTensorMaps(const Launch &launch, uint64_t context, ArgumentBlock &block) {
  const ArgumentPlan *previous = nullptr;
  Cache *cache = nullptr;
  Description description{};
  size_t slot = 0;
  int bits = 0;
  for (const ArgumentPlan &argument : launch.plan.arguments) {
    if (argument.kind != ArgumentPlan::Kind::TensorMap || isEmpty(launch.buffers[argument.buffer]))
      continue;
    if (!cache)
      cache = &cacheOfThread();
    // A buffer's maps usually follow each other and differ only in their boxes. They take
    // consecutive slots, so they do not evict each other.
    if (!previous || previous->buffer != argument.buffer || previous->ragged != argument.ragged) {
      const BufferPlan &plan = launch.plan.buffers[argument.buffer];
      bits = elementBits(plan.type);
      GG_TRY(describeBuffer(plan, launch.buffers[argument.buffer], bits, argument.ragged,
                            description));
      description.context = context;
      const uint64_t key =
          reinterpret_cast<uintptr_t>(description.address) + reinterpret_cast<uintptr_t>(&argument);
      slot = key * 0x9e3779b97f4a7c15 >> 40;
    }
    previous = &argument;
    describeBox(argument, bits, description);
    CachedMap &cached = (*cache)[slot++ % cache->size()];
    if (std::memcmp(&cached.description, &description, sizeof(description)) != 0)
      GG_TRY(encode(description, cached));
    std::memcpy(block.bytes + argument.offset, cached.map, kMapBytes);
  }
  return {};
}
