//===- TraceRules.h - Elementwise operators as scalar expressions --*- C++ -*-===//

#ifndef GG_LIB_CALLS_TRACERULES_H
#define GG_LIB_CALLS_TRACERULES_H

#include "gg/Dialect/GroupedMM/Scalar.h"

namespace gg::calls {

using grouped_mm::Scalar;

Scalar sigmoid(Scalar x);
Scalar gelu(Scalar x, bool tanh);

/// Each is an f32, a truth value, or null for one that was left out.
struct Operands {
  /// A truth value becomes 0 or 1.
  Scalar operator[](size_t index) const;
  Scalar truth(size_t index) const;
  bool has(size_t index) const { return index < values.size() && values[index]; }

  mlir::ImplicitLocOpBuilder &b;
  llvm::SmallVector<mlir::Value> values;
  /// An option that is text.
  llvm::StringRef word = {};
};

struct TraceRule {
  /// In PyTorch's `aten` and `prims`, with spaces between them.
  llvm::StringRef names;
  /// The operands that may not be left out.
  size_t needed;
  Scalar (*build)(const Operands &);
};

/// Null if there is none.
const TraceRule *findRule(llvm::StringRef name);

} // namespace gg::calls

#endif // GG_LIB_CALLS_TRACERULES_H
