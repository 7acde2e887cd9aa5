//===- Groups.h - How an op divides its rows --------------------*- C++ -*-===//

#ifndef GG_LIB_REFERENCE_GROUPS_H
#define GG_LIB_REFERENCE_GROUPS_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"

namespace gg::trial {

/// What a matmul, a quantize or an amax asks of its offsets, sizes or counts.
struct Division {
  /// Nothing for other ops.
  static std::optional<Division> of(mlir::Operation *op);

  bool batched() const { return rule == OffsetsPlan::Rule::Counts; }

  /// Null where they are static, or there are none.
  mlir::Value divider;
  bool holdsSizes = false;
  std::optional<llvm::SmallVector<int64_t>> constantEnds;
  OffsetsPlan::Rule rule = OffsetsPlan::Rule::Cover;
  int64_t multiple = 1;
  /// The dimension that they divide.
  mlir::Value tensor;
  int dim = 0;
  /// Of a matmul, that dimension's symbol.
  char symbol = 0;
};

struct Groups {
  bool batched = false;
  /// Each group's end. Those of a batch all begin at 0.
  std::vector<int64_t> ends;

  int64_t begin(int64_t group) const { return batched || group == 0 ? 0 : ends[group - 1]; }
  /// The group of a row that offsets divide, or their number if it has none.
  int64_t find(int64_t row) const { return llvm::upper_bound(ends, row) - ends.begin(); }
  /// Those that belong to a group.
  int64_t countRows() const;
};

} // namespace gg::trial

#endif // GG_LIB_REFERENCE_GROUPS_H
