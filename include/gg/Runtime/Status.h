//===- Status.h - Errors of the code that has no LLVM -----------*- C++ -*-===//

#ifndef GG_RUNTIME_STATUS_H
#define GG_RUNTIME_STATUS_H

#include "gg-c/gg.h"

#include <optional>
#include <string>
#include <utility>

namespace gg {

/// Success, or what went wrong. Success allocates nothing.
struct [[nodiscard]] Status {
  GgStatus code = GG_OK;
  std::string message;

  bool failed() const { return code != GG_OK; }
};

inline Status invalidArgument(std::string message) {
  return {GG_INVALID_ARGUMENT, std::move(message)};
}
inline Status compileFailure(std::string message) {
  return {GG_COMPILE_FAILED, std::move(message)};
}
inline Status deviceFailure(std::string message) { return {GG_DEVICE_FAILED, std::move(message)}; }

/// A value, or the failure that stands in its place.
template <typename T>
class [[nodiscard]] Result {
public:
  Result(T value) : value(std::move(value)) {}
  Result(Status failure) : failure(std::move(failure)) {}

  bool failed() const { return !value; }
  const Status &status() const { return failure; }

  T &operator*() { return *value; }
  T *operator->() { return &*value; }

private:
  std::optional<T> value;
  Status failure;
};

} // namespace gg

/// Returns from the calling function if a Status is a failure.
#define GG_TRY(expression)                                                                         \
  do {                                                                                             \
    if (::gg::Status tried = (expression); tried.failed())                                         \
      return tried;                                                                                \
  } while (false)

#endif // GG_RUNTIME_STATUS_H
