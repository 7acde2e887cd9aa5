//===- Request.h - A typed call, as a custom call spells it -----*- C++ -*-===//

#ifndef GG_LIB_CAPI_XLA_REQUEST_H
#define GG_LIB_CAPI_XLA_REQUEST_H

#include "gg/Calls/Calls.h"

#include "llvm/Support/JSON.h"

namespace gg::xla {

/// All of a call but its buffers' sizes and addresses. python/gg/jax/_native.py writes the text.
class Request {
public:
  /// The tensor that a buffer is. Buffers are row-major, with no gaps.
  struct Slot {
    size_t place;
    int32_t type;
    /// The call takes it with its last two dimensions swapped.
    bool swapped;
  };

  static Result<Request> parse(llvm::StringRef text);

  /// One for each of `slots` in turn.
  Status addBuffer(void *data, llvm::ArrayRef<int64_t> sizes);
  /// With no device, it only checks the tensors and describes the results.
  Result<std::shared_ptr<const BoundCall>> plan(const GgDevice *device) const;

  std::vector<Slot> slots;
  std::vector<GgTensor> tensors;

private:
  CallKind kind{};
  llvm::json::Object options;
  size_t added = 0;
};

} // namespace gg::xla

#endif // GG_LIB_CAPI_XLA_REQUEST_H
