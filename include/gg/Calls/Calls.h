//===- Calls.h - From described tensors to an operation ---------*- C++ -*-===//

#ifndef GG_CALLS_CALLS_H
#define GG_CALLS_CALLS_H

#include "gg/Runtime/Operation.h"

#include "llvm/ADT/ArrayRef.h"

namespace gg {

enum class CallKind { Product, Quantize, Moe, MoeBackward, Route, Combine };

struct CallRequest {
  CallKind kind;
  llvm::ArrayRef<GgTensor> tensors;
  /// The kind's structure, whole.
  const void *options;
  GgDevice device;
  /// Without it a call that needs a program which is not in memory gives null.
  bool mayCompile = true;
  /// It repeats a request that has just been counted as a hit.
  bool counted = false;
};

Result<std::shared_ptr<const BoundCall>> planCall(const CallRequest &request);

llvm::ArrayRef<GgFormatInfo> allFormats();

} // namespace gg

#endif // GG_CALLS_CALLS_H
