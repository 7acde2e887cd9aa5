//===- Operation.h - A sequence, and what its tensors are -------*- C++ -*-===//

#ifndef GG_RUNTIME_OPERATION_H
#define GG_RUNTIME_OPERATION_H

#include "gg-c/operations.h"
#include "gg/Runtime/Program.h"

namespace gg {

struct BoundCall {
  explicit BoundCall(Sequence sequence) : sequence(std::move(sequence)) {}

  Sequence sequence;
  /// One for each tensor that the caller gives, with no address.
  std::vector<GgTensor> tensors;
  std::shared_ptr<const Program> program;
};

/// A compiled function, for tensors that must have its types and layouts.
Result<std::shared_ptr<const BoundCall>> bindTensors(const std::shared_ptr<const Program> &program,
                                                     const GgTensor *tensors, size_t count,
                                                     GgDevice device);

/// As a plan spells it; empty for a number that is no type.
std::string_view spell(GgType type);
/// Of a pair of FP4 it is 1.
int64_t bytesOf(GgType type);
inline bool holdsPairs(int32_t type) { return type == GG_E2M1_PAIR || type == GG_INT4_PAIR; }
int64_t spanOf(const GgTensor &tensor);

} // namespace gg

/// What the C API hands out.
struct GgOperation {
  std::shared_ptr<const gg::BoundCall> call;
};

#endif // GG_RUNTIME_OPERATION_H
