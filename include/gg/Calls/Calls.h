//===- Calls.h - From described tensors to an operation ---------*- C++ -*-===//

#ifndef GG_CALLS_CALLS_H
#define GG_CALLS_CALLS_H

#include "gg/Runtime/Operation.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

namespace gg {

enum class CallKind { Product, Quantize, Moe, MoeBackward, Route, Combine };

struct CallRequest {
  CallKind kind;
  llvm::ArrayRef<GgTensor> tensors;
  /// The kind's structure, whole.
  const void *options;
  GgDevice device;
  /// If given, it runs the work that may take long: all that needs the compiler or the disk.
  llvm::function_ref<void(llvm::function_ref<void()>)> aroundCompiling = {};
};

Result<std::shared_ptr<const BoundCall>> planCall(const CallRequest &request);
/// The errors that `planCall` finds in the tensors' types and sizes. It needs no device. What it
/// gives describes the results, but may not run.
Result<std::shared_ptr<const BoundCall>> checkCall(const CallRequest &request);
/// Row-major, with no gaps and no address.
Result<GgTensor> packedTensor(const char *name, GgType type, llvm::ArrayRef<int64_t> shape);
/// What errors call a kind's tensors.
llvm::ArrayRef<const char *> namesOf(CallKind kind);

llvm::ArrayRef<GgFormatInfo> allFormats();

/// A tensor of any rank, without its strides.
struct Outline {
  GgType type = GG_ABSENT;
  std::vector<int64_t> shape;
};

/// Whether data, a scale and perhaps a global scale make a quantized tensor.
Status checkQuantized(const GgFormat &format, const Outline &data, const Outline &scale,
                      const Outline &factor);

/// Matrices with an allocation each, as a `separate` tensor [G, M, N] describes them.
struct Stack {
  /// It has the first one's strides. Its address is what all of theirs are multiples of, up to 16.
  GgTensor whole;
  bool equalStrides;
};

/// It fails unless they have one type and shape, and share no memory. There is at least one.
Result<Stack> stackMatrices(const std::string &name, llvm::ArrayRef<GgTensor> matrices);
bool mayOverlap(const GgTensor &one, const GgTensor &other);

/// A front end's trace of an activation, as `GgMoeOptions` takes it.
struct TracedActivation {
  std::string ir;
  bool interleaved = false;
  /// In the function that gives the value and the derivative.
  int ops = 0;
  /// The numbers that differ among traces which are otherwise the same: `GG_MOE_PARAMETERS`.
  std::vector<float> parameters;
};

/// docs/moe.md describes the text.
Result<TracedActivation> readTrace(llvm::StringRef json);
/// The operators that a trace may hold, with a space after each.
std::string listTraceable();

} // namespace gg

#endif // GG_CALLS_CALLS_H
