//===- Groups.h - Which group an element belongs to -------------*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_GROUPEDMMTOLINALG_GROUPS_H
#define GG_LIB_CONVERSION_GROUPEDMMTOLINALG_GROUPS_H

#include "LoopBuilder.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"

namespace gg::portable {

/// Whether a vector of offsets or counts obeys the rules of `findFault`.
Scalar obeysRules(LoopBuilder &b, Value values, Scalar extent, OffsetsPlan::Rule rule,
                  int64_t multiple = 1);

/// How a matmul's offsets or counts divide it. It must not have sizes.
class Groups {
public:
  Groups(LoopBuilder &b, grouped_mm::MatmulOp op);

  /// Of the dimension 'G', 'M', 'N' or 'K'.
  mlir::OpFoldResult extent(char symbol) const;
  /// None where the offsets are bad.
  Scalar count() const;
  /// The bounds of a group along the ragged dimension.
  Scalar start(Scalar group) const;
  Scalar end(Scalar group) const;

  /// An f32 for a position in the product: what `body` makes of its group; zero where the matmul
  /// promises that; and NaN if the offsets are bad.
  Scalar evaluate(const Position &at, llvm::function_ref<Value(Scalar)> body) const;

  const char ragged;

private:
  LoopBuilder &b;
  const grouped_mm::Form form;
  mlir::OpFoldResult extents[4];
  /// The offsets or counts, and each row's or column's group. Either may be null.
  Value divider, owners;
  Value groups, length, sound;
};

} // namespace gg::portable

#endif // GG_LIB_CONVERSION_GROUPEDMMTOLINALG_GROUPS_H
