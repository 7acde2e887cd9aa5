//===- Signature.cpp - Checking a caller's buffers against a plan ---------===//

#include "gg/Runtime/Arguments.h"

#include <algorithm>
#include <unordered_set>

using namespace gg;
using std::to_string;

namespace {

/// More than any address space, and few enough that their bits can be counted.
constexpr int64_t kMaxSpanElements = int64_t(1) << 56;

int64_t blocksOf(int64_t length, int64_t block) {
  return block == 1 ? length : (length + block - 1) / block;
}

std::string nameOf(const Extent &extent) {
  if (extent.symbol == "_")
    return "?";
  return extent.block == 1 ? extent.symbol
                           : "ceil(" + extent.symbol + " / " + to_string(extent.block) + ")";
}

Status refuse(const BufferPlan &plan, const std::string &complaint) {
  return invalidArgument(plan.name + ": " + complaint);
}

Status refuseStride(const BufferPlan &plan, const GgBuffer &buffer, int dim,
                    const std::string &complaint) {
  return refuse(plan, "the stride of dimension " + to_string(dim) + " is " +
                          to_string(buffer.strides[dim]) + " elements, " + complaint);
}

/// The stride that the next row would have if it were packed. A kernel may derive a bound from it.
int64_t packedStride(const BufferPlan &plan, const GgBuffer &buffer, int bits) {
  const int64_t unit = std::max<int64_t>(plan.alignment, toBytes(1, bits));
  const int64_t bytes = toBytes(std::max<int64_t>(buffer.sizes[plan.contiguousDim], 1), bits);
  return (std::min(bytes + unit - 1, plan.maxStrideBytes) & -unit) * 8 / bits;
}

Status checkStride(const BufferPlan &plan, const GgBuffer &buffer, int dim, int bits) {
  const int64_t stride = buffer.strides[dim];
  if (dim == plan.contiguousDim)
    return stride == 1
               ? Status()
               : refuseStride(plan, buffer, dim, "but the kernel needs it to be contiguous");
  if (stride < 0)
    return refuseStride(plan, buffer, dim, "and may not be negative");
  if (__int128_t(stride) * buffer.sizes[dim] > kMaxSpanElements)
    return refuseStride(plan, buffer, dim, "which reaches past any address");
  if (bits < 8 && stride % 2)
    return refuseStride(plan, buffer, dim, "but must be even, as two elements share a byte");
  if (toBytes(stride, bits) & (plan.alignment - 1))
    return refuseStride(plan, buffer, dim,
                        "which is not a multiple of " + to_string(plan.alignment) + " bytes");
  if (dim + 2 >= buffer.rank && toBytes(stride, bits) > plan.maxStrideBytes)
    return refuseStride(plan, buffer, dim,
                        "past the kernel's limit of " + to_string(plan.maxStrideBytes) + " bytes");
  return {};
}

/// Whether some dimension from `first` on fails to step over everything that the finer ones cover.
bool overlapsItself(const GgBuffer &buffer, int first) {
  for (int dim = first; dim < buffer.rank; ++dim) {
    int64_t covered = 1;
    for (int finer = first; finer < buffer.rank; ++finer)
      if (finer != dim && buffer.strides[finer] <= buffer.strides[dim])
        covered += (buffer.sizes[finer] - 1) * buffer.strides[finer];
    if (buffer.sizes[dim] > 1 && buffer.strides[dim] < covered)
      return true;
  }
  return false;
}

Status checkAddress(const BufferPlan &plan, const void *address, int64_t alignment,
                    int64_t group = -1) {
  if (address && (reinterpret_cast<uintptr_t>(address) & (alignment - 1)) == 0)
    return {};
  return refuse(
      plan, "the address" + (group < 0 ? "" : " of group " + to_string(group)) +
                (address ? " is not aligned to " + to_string(alignment) + " bytes" : " is null"));
}

Status checkLayout(const BufferPlan &plan, GgBuffer &buffer, int bits) {
  const bool empty = isEmpty(buffer);
  for (int dim = 0; dim < buffer.rank; ++dim) {
    if (plan.separate && dim == 0)
      buffer.strides[dim] = 0;
    else if (empty || buffer.sizes[dim] == 1)
      buffer.strides[dim] = dim == plan.contiguousDim ? 1 : packedStride(plan, buffer, bits);
    else
      GG_TRY(checkStride(plan, buffer, dim, bits));
  }
  if (empty)
    return {};
  GG_TRY(checkAddress(plan, buffer.data,
                      plan.separate ? int64_t(sizeof(void *))
                                    : std::max<int64_t>(plan.alignment, toBytes(1, bits))));
  if (plan.access != BufferPlan::Access::Read && overlapsItself(buffer, plan.separate ? 1 : 0))
    return refuse(plan, "it is written, so its strides may not make it overlap itself");
  return {};
}

} // namespace

bool gg::isEmpty(const GgBuffer &buffer) {
  return std::count(buffer.sizes, buffer.sizes + buffer.rank, 0) > 0;
}

Signature::Signature(const LaunchPlan &plan) : plan(plan) {
  for (const BufferPlan &buffer : plan.buffers) {
    Entry &entry = entries.emplace_back();
    entry.elementBits = elementBits(buffer.type);
    for (size_t dim = 0; dim < buffer.shape.size(); ++dim) {
      const std::string &symbol = buffer.shape[dim].symbol;
      entry.first[dim] =
          symbol == "_" ? Dimension{int(entries.size()) - 1, int(dim)} : firstWithSymbol(symbol);
      entry.limit[dim] = symbol == "G" ? kMaxGroups : kMaxExtent;
    }
  }
  if (plan.offsets)
    ragged = firstWithSymbol(plan.offsets->symbol);
}

Signature::Dimension Signature::firstWithSymbol(const std::string &symbol) const {
  for (size_t buffer = 0; buffer < plan.buffers.size(); ++buffer)
    for (size_t dim = 0; dim < plan.buffers[buffer].shape.size(); ++dim)
      if (const Extent &extent = plan.buffers[buffer].shape[dim];
          extent.symbol == symbol && extent.block == 1)
        return {int(buffer), int(dim)};
  return {};
}

Status Signature::refuseShape(size_t index, const GgBuffer *buffers,
                              const std::string &complaint) const {
  const BufferPlan &wanted = plan.buffers[index];
  std::string shape;
  for (size_t dim = 0; dim < wanted.shape.size(); ++dim) {
    const Extent &extent = wanted.shape[dim];
    const Dimension first = entries[index].first[dim];
    const GgBuffer &source = buffers[first.buffer];
    const int64_t length = source.sizes[first.dim];
    const bool given = first.buffer != int(index) && length >= 0 && length <= kMaxExtent &&
                       source.rank == int64_t(plan.buffers[first.buffer].shape.size());
    shape += (dim ? ", " : "") + (extent.size >= 0 ? to_string(extent.size)
                                  : given          ? to_string(blocksOf(length, extent.block))
                                                   : nameOf(extent));
  }
  return refuse(wanted, complaint + "; the expected shape is [" + shape + "], in elements of " +
                            wanted.type);
}

std::string Signature::describeSize(size_t index, const GgBuffer *buffers, int dim) const {
  const Extent &extent = plan.buffers[index].shape[dim];
  return "dimension " + to_string(dim) + (extent.symbol == "_" ? "" : " (" + nameOf(extent) + ")") +
         " is " + to_string(buffers[index].sizes[dim]) + ", ";
}

Status Signature::checkSizes(size_t index, const GgBuffer *buffers) const {
  const BufferPlan &wanted = plan.buffers[index];
  const GgBuffer &buffer = buffers[index];
  if (buffer.rank != int64_t(wanted.shape.size()))
    return refuseShape(index, buffers,
                       "the rank is " + to_string(buffer.rank) + ", but the kernel needs " +
                           to_string(wanted.shape.size()));
  for (int dim = 0; dim < buffer.rank; ++dim) {
    const int64_t size = buffer.sizes[dim], limit = entries[index].limit[dim];
    auto refuseSize = [&](const std::string &complaint) {
      return refuseShape(index, buffers, describeSize(index, buffers, dim) + complaint);
    };
    if (size < 0 || size > limit)
      return refuseSize("which is not between 0 and the limit of " + to_string(limit));
    if (const int64_t fixed = wanted.shape[dim].size; fixed >= 0 && size != fixed)
      return refuseSize("but the kernel was compiled for " + to_string(fixed));
    if (entries[index].elementBits < 8 && dim == wanted.contiguousDim && size % 2)
      return refuseSize("but must be even, as two elements share a byte");
  }
  return {};
}

Status Signature::checkRelations(size_t index, const GgBuffer *buffers) const {
  for (int dim = 0; dim < buffers[index].rank; ++dim) {
    const Extent &extent = plan.buffers[index].shape[dim];
    const Dimension first = entries[index].first[dim];
    const int64_t length = buffers[first.buffer].sizes[first.dim];
    if (buffers[index].sizes[dim] != blocksOf(length, extent.block) && extent.symbol != "_")
      return refuseShape(
          index, buffers,
          describeSize(index, buffers, dim) + "but in " + plan.buffers[first.buffer].name + " " +
              (extent.block == 1 ? "it" : extent.symbol) + " is " + to_string(length));
  }
  return {};
}

Status Signature::checkCount(const GgBuffer *buffers, size_t count) const {
  if (count == plan.buffers.size() && buffers)
    return {};
  std::string names;
  for (const BufferPlan &buffer : plan.buffers)
    names += (names.empty() ? "" : ", ") + buffer.name;
  return invalidArgument("the kernel takes " + to_string(plan.buffers.size()) + " buffers (" +
                         names + "), but was given " + to_string(buffers ? count : 0));
}

Status Signature::check(const GgBuffer *buffers, size_t count, GgBuffer *checked) const {
  GG_TRY(checkCount(buffers, count));
  for (size_t index = 0; index < count; ++index)
    if (entries[index].elementBits)
      GG_TRY(checkSizes(index, buffers));
  for (size_t index = 0; index < count; ++index) {
    if (!entries[index].elementBits) {
      checked[index] = {};
      continue;
    }
    GG_TRY(checkRelations(index, buffers));
    checked[index] = buffers[index];
    GG_TRY(checkLayout(plan.buffers[index], checked[index], entries[index].elementBits));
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
      const std::string &symbol = plan.buffers[index].shape[dim].symbol;
      if (first.buffer == int(index) && first.dim == dim &&
          (symbol == "M" || symbol == "N" || symbol == "K"))
        product *= size;
    }
    elements += count;
  }
  return product + kAccessCost * elements;
}

Status gg::checkTables(const LaunchPlan &plan, const GgBuffer *checked) {
  for (size_t index = 0; index < plan.buffers.size(); ++index) {
    const BufferPlan &buffer = plan.buffers[index];
    if (!buffer.separate || isEmpty(checked[index]))
      continue;
    const auto *table = static_cast<const void *const *>(checked[index].data);
    const int alignment = std::max(buffer.alignment, elementBytes(buffer.type));
    std::unordered_set<const void *> seen;
    for (int64_t group = 0; group < checked[index].sizes[0]; ++group) {
      GG_TRY(checkAddress(buffer, table[group], alignment, group));
      if (buffer.access != BufferPlan::Access::Read && !seen.insert(table[group]).second)
        return refuse(buffer, "it is written, so group " + to_string(group) +
                                  " may not have the address of an earlier one");
    }
  }
  return {};
}
