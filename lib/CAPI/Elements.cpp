//===- Elements.cpp - Moving a strided buffer's elements by hand ----------===//

#include "Elements.h"

#include "gg/Runtime/LaunchPlan.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

using namespace gg;

namespace {

constexpr int64_t kAlignment = 16;

/// Calls `visit` with the place of each element in both buffers, which have the same sizes.
template <typename Visit>
void forEach(const GgBuffer &a, const GgBuffer &b, Visit &visit, int dim = 0, int64_t inA = 0,
             int64_t inB = 0) {
  if (dim == a.rank)
    return visit(inA, inB);
  for (int64_t index = 0; index < a.sizes[dim]; ++index)
    forEach(a, b, visit, dim + 1, inA + index * a.strides[dim], inB + index * b.strides[dim]);
}

/// The first byte of a place, which may lie before the buffer's address.
int64_t byteOf(int64_t place, int bits) { return bits < 8 ? place >> 1 : place * (bits / 8); }

uint64_t load(const char *data, int64_t place, int bits) {
  uint64_t value = 0;
  std::memcpy(&value, data + byteOf(place, bits), toBytes(1, bits));
  return bits < 8 ? value >> (place & 1) * 4 & 0xf : value;
}

void store(char *data, int64_t place, int bits, uint64_t value) {
  char *byte = data + byteOf(place, bits);
  if (const auto shift = int(place & 1) * 4; bits < 8)
    value = (value & 0xf) << shift | (*byte & 0xf0 >> shift);
  std::memcpy(byte, &value, toBytes(1, bits));
}

} // namespace

int64_t gg::countElements(const GgBuffer &buffer) {
  return std::accumulate(buffer.sizes, buffer.sizes + buffer.rank, int64_t(1), std::multiplies());
}

DeviceMemory::~DeviceMemory() {
  if (gpu && !allocations.empty())
    (void)gpu->synchronize();
  for (void *memory : allocations)
    gpu ? (void)gpu->releaseOn(nullptr, memory) : std::free(memory);
}

Status DeviceMemory::prepare() {
  if (device.kind == GG_DEVICE_CPU || gpu)
    return {};
  Result<std::unique_ptr<Gpu>> opened = Gpu::open(device);
  GG_TRY(opened.status());
  gpu = std::move(*opened);
  return {};
}

/// `work` gets the address that the buffer has in a copy on the host, or on the CPU its own.
template <typename Work>
Status DeviceMemory::onHost(const Elements &elements, bool changes, Work work) {
  const GgBuffer &buffer = elements.buffer;
  if (countElements(buffer) == 0)
    return {};
  if (!buffer.data)
    return invalidArgument("the address of a buffer is null");
  GG_TRY(prepare());
  auto *data = static_cast<char *>(buffer.data);
  if (!gpu)
    return work(data);
  int64_t first = 0, last = 0;
  for (int dim = 0; dim < buffer.rank; ++dim)
    (buffer.strides[dim] < 0 ? first : last) += (buffer.sizes[dim] - 1) * buffer.strides[dim];
  const int64_t start = byteOf(first, elements.bits);
  std::vector<char> span(byteOf(last, elements.bits) + toBytes(1, elements.bits) - start);
  // Queued work may still use this memory, or its gaps.
  GG_TRY(gpu->synchronize());
  GG_TRY(gpu->copyOn(nullptr, span.data(), data + start, span.size()));
  GG_TRY(gpu->waitFor(nullptr));
  GG_TRY(work(span.data() - start));
  if (!changes)
    return {};
  GG_TRY(gpu->copyOn(nullptr, data + start, span.data(), span.size()));
  return gpu->synchronize();
}

Result<Elements> DeviceMemory::allocateLike(const GgBuffer &buffer, int bits, bool columnMajor) {
  GG_TRY(prepare());
  Elements room = {buffer, bits};
  const auto last = int(buffer.rank - 1);
  const int64_t unit = kAlignment * 8 / bits;
  int64_t places = 1;
  for (int turn = 0; turn <= last; ++turn) {
    const int dim = last - (columnMajor && turn < 2 ? 1 - turn : turn);
    room.buffer.strides[dim] = places;
    if (__builtin_mul_overflow(places, std::max<int64_t>(buffer.sizes[dim], 1), &places) ||
        places > INT64_MAX / 128)
      return invalidArgument("a buffer is larger than any memory");
    places = (places + unit - 1) / unit * unit;
  }
  const size_t bytes = toBytes(std::max(places, unit), bits);
  Result<void *> memory =
      gpu ? gpu->allocateOn(nullptr, bytes) : Result<void *>(std::calloc(bytes, 1));
  GG_TRY(memory.status());
  if (!*memory)
    return Status{GG_INTERNAL, "there is no memory for a copy of a buffer"};
  room.buffer.data = allocations.emplace_back(*memory);
  GG_TRY(gpu ? gpu->waitFor(nullptr) : Status()); // The launch may be on any stream.
  return room;
}

Status DeviceMemory::copy(const Elements &from, const Elements &to) {
  return onHost(from, false, [&](const char *source) {
    return onHost(to, true, [&](char *target) {
      auto move = [&](int64_t a, int64_t b) {
        store(target, b, to.bits, load(source, a, from.bits));
      };
      forEach(from.buffer, to.buffer, move);
      return Status();
    });
  });
}

Status DeviceMemory::setAllBits(const Elements &to) {
  return onHost(to, true, [&](char *target) {
    auto set = [&](int64_t place, int64_t) { store(target, place, to.bits, UINT64_MAX); };
    forEach(to.buffer, to.buffer, set);
    return Status();
  });
}
