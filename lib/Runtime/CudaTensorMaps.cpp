//===- CudaTensorMaps.cpp - Encoding tensor maps, and reusing them --------===//

#include "CudaTensorMaps.h"

#include "CudaDriver.h"
#include "gg/Runtime/TensorMap.h"

#include <cstring>

using namespace gg;
using namespace gg::cuda;

namespace {

/// Everything that a map depends on. It has no padding, so it is compared as bytes.
struct Description {
  uint64_t context;
  int64_t type;
  TensorMap map;
};
static_assert(std::has_unique_object_representations_v<Description>);

/// An allocator hands the same addresses out again and again, so most maps have been made before.
struct CachedMap {
  alignas(kTensorMapBytes) unsigned char map[kTensorMapBytes];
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

Status encode(const Description &description, CachedMap &cached) {
  const TensorMap &map = description.map;
  const uint32_t box[5] = {map.boxColumns, map.boxRows, 1, 1, 1};
  const uint32_t steps[5] = {1, 1, 1, 1, 1};
  const int swizzle = map.rowBytes == 32   ? kMapSwizzle32
                      : map.rowBytes == 64 ? kMapSwizzle64
                                           : kMapSwizzle128;
  const Driver &cu = driver();
  cached.description = {};
  GG_TRY(
      cu.check(cu.cuTensorMapEncodeTiled(cached.map, int(description.type), map.rank, map.address,
                                         map.sizes, map.strides, box, steps, kMapNoInterleave,
                                         swizzle, kMapPromote256, kMapFillZero),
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
      GG_TRY(
          description.map.setBuffer(plan, launch.buffers[argument.buffer], bits, argument.ragged));
      description.type = mapType(plan.type);
      description.context = context;
      const uint64_t key = reinterpret_cast<uintptr_t>(description.map.address) +
                           reinterpret_cast<uintptr_t>(&argument);
      slot = key * 0x9e3779b97f4a7c15 >> 40;
    }
    previous = &argument;
    description.map.setBox(argument, bits);
    CachedMap &cached = (*cache)[slot++ % cache->size()];
    if (std::memcmp(&cached.description, &description, sizeof(description)) != 0)
      GG_TRY(encode(description, cached));
    std::memcpy(block.bytes + argument.offset, cached.map, kTensorMapBytes);
  }
  return {};
}
