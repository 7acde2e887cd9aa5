//===- Arguments.cpp - From a caller's buffers to an argument block -------===//

#include "gg/Runtime/Arguments.h"

#include <algorithm>
#include <cstring>

using namespace gg;
using std::to_string;

namespace {

/// More than any address space, and small enough that a few of them add up without overflow.
constexpr int64_t kMaxSpanBytes = int64_t(1) << 60;

Status refuse(const BufferPlan &plan, const std::string &complaint) {
  return invalidArgument(plan.name + ": " + complaint);
}

Status refuseStride(const BufferPlan &plan, const GgBuffer &buffer, int dim,
                    const std::string &complaint) {
  return refuse(plan, "the stride of dimension " + to_string(dim) + " is " +
                          to_string(buffer.strides[dim]) + " elements, " + complaint);
}

/// The stride that the next row would have if it were packed. A kernel may derive a bound from it.
int64_t packedStride(const BufferPlan &plan, const GgBuffer &buffer, int elementBytes) {
  const int64_t unit = std::max(plan.alignment, elementBytes);
  const int64_t bytes = std::max<int64_t>(buffer.sizes[plan.contiguousDim], 1) * elementBytes;
  return (std::min(bytes + unit - 1, plan.maxStrideBytes) & -unit) / elementBytes;
}

Status checkStride(const BufferPlan &plan, const GgBuffer &buffer, int dim, int elementBytes) {
  const int64_t stride = buffer.strides[dim];
  if (dim == plan.contiguousDim)
    return stride == 1
               ? Status()
               : refuseStride(plan, buffer, dim, "but the kernel needs it to be contiguous");
  if (stride < 0)
    return refuseStride(plan, buffer, dim, "and may not be negative");
  if (__int128_t(stride) * buffer.sizes[dim] * elementBytes > kMaxSpanBytes)
    return refuseStride(plan, buffer, dim, "which reaches past any address");
  if (stride * elementBytes & (plan.alignment - 1))
    return refuseStride(plan, buffer, dim,
                        "which is not a multiple of " + to_string(plan.alignment) + " bytes");
  if (dim + 2 >= buffer.rank && stride * elementBytes > plan.maxStrideBytes)
    return refuseStride(plan, buffer, dim,
                        "past the kernel's limit of " + to_string(plan.maxStrideBytes) + " bytes");
  return {};
}

/// Whether some dimension fails to step over everything that the finer ones cover.
bool overlapsItself(const GgBuffer &buffer) {
  for (int dim = 0; dim < buffer.rank; ++dim) {
    int64_t covered = 1;
    for (int finer = 0; finer < buffer.rank; ++finer)
      if (finer != dim && buffer.strides[finer] <= buffer.strides[dim])
        covered += (buffer.sizes[finer] - 1) * buffer.strides[finer];
    if (buffer.sizes[dim] > 1 && buffer.strides[dim] < covered)
      return true;
  }
  return false;
}

Status checkLayout(const BufferPlan &plan, GgBuffer &buffer, int elementBytes) {
  const bool empty = isEmpty(buffer);
  for (int dim = 0; dim < buffer.rank; ++dim) {
    if (empty || buffer.sizes[dim] == 1)
      buffer.strides[dim] =
          dim == plan.contiguousDim ? 1 : packedStride(plan, buffer, elementBytes);
    else
      GG_TRY(checkStride(plan, buffer, dim, elementBytes));
  }
  if (empty)
    return {};
  if (!buffer.data)
    return refuse(plan, "the address is null");
  const int alignment = std::max(plan.alignment, elementBytes);
  if (reinterpret_cast<uintptr_t>(buffer.data) & (alignment - 1))
    return refuse(plan, "the address is not aligned to " + to_string(alignment) + " bytes");
  if (plan.access != BufferPlan::Access::Read && overlapsItself(buffer))
    return refuse(plan, "it is written, so its strides may not make it overlap itself");
  return {};
}

template <typename T>
void put(ArgumentBlock &block, const ArgumentPlan &argument, T value) {
  std::memcpy(block.bytes + argument.offset, static_cast<const void *>(&value), sizeof(T));
}

} // namespace

bool gg::isEmpty(const GgBuffer &buffer) {
  return std::count(buffer.sizes, buffer.sizes + buffer.rank, 0) > 0;
}

Signature::Signature(const LaunchPlan &plan) : plan(plan) {
  for (const BufferPlan &buffer : plan.buffers) {
    Entry &entry = entries.emplace_back();
    entry.elementBytes = elementBytes(buffer.type);
    for (size_t dim = 0; dim < buffer.shape.size(); ++dim) {
      entry.first[dim] = firstWithSymbol(buffer.shape[dim].symbol);
      entry.limit[dim] = buffer.shape[dim].symbol == "G" ? kMaxGroups : kMaxExtent;
    }
  }
  if (plan.offsets)
    ragged = firstWithSymbol(plan.offsets->symbol);
}

Signature::Dimension Signature::firstWithSymbol(const std::string &symbol) const {
  for (size_t buffer = 0; buffer < plan.buffers.size(); ++buffer)
    for (size_t dim = 0; dim < plan.buffers[buffer].shape.size(); ++dim)
      if (plan.buffers[buffer].shape[dim].symbol == symbol)
        return {int(buffer), int(dim)};
  return {};
}

Status Signature::checkSizes(size_t index, const GgBuffer *buffers) const {
  const BufferPlan &wanted = plan.buffers[index];
  const GgBuffer &buffer = buffers[index];
  if (buffer.rank != int64_t(wanted.shape.size()))
    return refuse(wanted, "the rank is " + to_string(buffer.rank) + ", but the kernel needs " +
                              to_string(wanted.shape.size()));
  for (int dim = 0; dim < buffer.rank; ++dim) {
    const int64_t size = buffer.sizes[dim], limit = entries[index].limit[dim];
    const Extent &extent = wanted.shape[dim];
    const Dimension first = entries[index].first[dim];
    auto refuseSize = [&](const std::string &complaint) {
      return refuse(wanted, "dimension " + to_string(dim) + " (" + extent.symbol + ") is " +
                                to_string(size) + ", " + complaint);
    };
    if (size < 0 || size > limit)
      return refuseSize("which is not between 0 and the limit of " + to_string(limit));
    if (extent.size >= 0 && size != extent.size)
      return refuseSize("but the kernel was compiled for " + to_string(extent.size));
    if (const int64_t other = buffers[first.buffer].sizes[first.dim]; size != other)
      return refuseSize("but in " + plan.buffers[first.buffer].name + " it is " + to_string(other));
  }
  return {};
}

Status Signature::check(const GgBuffer *buffers, size_t count, GgBuffer *checked) const {
  if (count != plan.buffers.size() || !buffers) {
    std::string names;
    for (const BufferPlan &buffer : plan.buffers)
      names += (names.empty() ? "" : ", ") + buffer.name;
    return invalidArgument("the kernel takes " + to_string(plan.buffers.size()) + " buffers (" +
                           names + "), but was given " + to_string(buffers ? count : 0));
  }
  for (size_t index = 0; index < count; ++index) {
    if (plan.buffers[index].shape.empty()) {
      checked[index] = {};
      continue;
    }
    GG_TRY(checkSizes(index, buffers));
    checked[index] = buffers[index];
    GG_TRY(checkLayout(plan.buffers[index], checked[index], entries[index].elementBytes));
  }
  // Views of one allocation may interleave, so only a shared first element proves an overlap.
  for (size_t written = 0; written < count; ++written) {
    if (plan.buffers[written].access == BufferPlan::Access::Read || isEmpty(checked[written]))
      continue;
    for (size_t other = 0; other < count; ++other)
      if (other != written && checked[other].data == checked[written].data &&
          !isEmpty(checked[other]))
        return refuse(plan.buffers[written],
                      "it is written, so it may not overlap " + plan.buffers[other].name);
  }
  return {};
}

int64_t Signature::raggedExtent(const GgBuffer *checked) const {
  return checked[ragged.buffer].sizes[ragged.dim];
}

double Signature::work(const GgBuffer *checked) const {
  // Moving an element costs about as much as this many multiplications in vectors.
  constexpr double kAccessCost = 16;
  double product = 1, elements = 0;
  for (size_t index = 0; index < entries.size(); ++index) {
    double count = 1;
    for (int dim = 0; dim < checked[index].rank; ++dim) {
      const Dimension first = entries[index].first[dim];
      const auto size = double(checked[index].sizes[dim]);
      count *= size;
      if (first.buffer == int(index) && first.dim == dim &&
          plan.buffers[index].shape[dim].symbol != "G")
        product *= size;
    }
    elements += count;
  }
  return product + kAccessCost * elements;
}

void gg::fillArguments(const LaunchPlan &plan, const GgBuffer *checked, int32_t blocks,
                       const void *fault, ArgumentBlock &block) {
  std::memset(block.bytes, 0, plan.argumentBytes);
  for (const ArgumentPlan &argument : plan.arguments) {
    switch (argument.kind) {
    case ArgumentPlan::Kind::Address:
      put(block, argument, checked[argument.buffer].data);
      break;
    case ArgumentPlan::Kind::Size:
      put(block, argument, int32_t(checked[argument.buffer].sizes[argument.dim]));
      break;
    case ArgumentPlan::Kind::Stride:
      put(block, argument, checked[argument.buffer].strides[argument.dim]);
      break;
    case ArgumentPlan::Kind::Blocks:
      put(block, argument, blocks);
      break;
    case ArgumentPlan::Kind::Fault:
      put(block, argument, fault);
      break;
    case ArgumentPlan::Kind::TensorMap:
      break;
    }
  }
}
