//===- Arguments.h - From a caller's buffers to an argument block -*- C++ -*-===//

#ifndef GG_RUNTIME_ARGUMENTS_H
#define GG_RUNTIME_ARGUMENTS_H

#include "gg/Runtime/LaunchPlan.h"

#include <array>

namespace gg {

struct alignas(128) ArgumentBlock {
  unsigned char bytes[kMaxArgumentBytes];
};

/// What a plan asks of buffers, with its names looked up once so that a check is quick.
class Signature {
public:
  /// `plan` must outlive the signature.
  explicit Signature(const LaunchPlan &plan);

  Status checkCount(const GgBuffer *buffers, size_t count) const;
  /// Checks one buffer for each of the plan's, and copies them to `checked`. Strides that address
  /// nothing are replaced there by ones that the kernel can take.
  Status check(const GgBuffer *buffers, size_t count, GgBuffer *checked) const;

  /// The length of the dimension that the plan's offsets divide.
  int64_t raggedExtent(const GgBuffer *checked) const;

  /// A rough count of the multiplications or element accesses of a launch.
  double work(const GgBuffer *checked) const;

private:
  struct Dimension {
    int buffer = 0;
    int dim = 0;
  };
  struct Entry {
    int elementBits = 0;
    /// For each dimension: the one that gives its symbol's length, and the longest that it may be.
    std::array<Dimension, GG_MAX_RANK> first;
    std::array<int64_t, GG_MAX_RANK> limit{};
  };

  Dimension firstWithSymbol(const std::string &symbol) const;
  Status checkSizes(size_t index, const GgBuffer *buffers) const;
  Status checkRelations(size_t index, const GgBuffer *buffers) const;
  Status refuseShape(size_t index, const GgBuffer *buffers, const std::string &complaint) const;
  std::string describeSize(size_t index, const GgBuffer *buffers, int dim) const;

  const LaunchPlan &plan;
  std::vector<Entry> entries;
  Dimension ragged;
};

bool isEmpty(const GgBuffer &buffer);

/// Checks the entries of the tables of separate buffers, which must be in the host's memory.
Status checkTables(const LaunchPlan &plan, const GgBuffer *checked);

/// Writes every field of the block. Tensor maps are left zeroed.
void fillArguments(const LaunchPlan &plan, const GgBuffer *checked, int32_t blocks,
                   const void *fault, ArgumentBlock &block);

} // namespace gg

#endif // GG_RUNTIME_ARGUMENTS_H
