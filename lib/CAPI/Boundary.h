//===- Boundary.h - Where a Status becomes a C error ------------*- C++ -*-===//

#ifndef GG_LIB_CAPI_BOUNDARY_H
#define GG_LIB_CAPI_BOUNDARY_H

#include "gg/Runtime/Program.h"

#include <exception>

namespace gg {

/// Keeps a failure's message for ggLastError.
GgStatus report(Status status) noexcept;
GgStatus report(const std::exception &error) noexcept;

/// Runs the body of a C function, which no exception may leave.
template <typename Body>
GgStatus boundary(Body body) noexcept {
  try {
    Status status = body();
    return status.failed() ? report(std::move(status)) : GG_OK;
  } catch (const std::exception &error) {
    return report(error);
  }
}

/// The same, for a function that makes a kernel or an operation. `*place` is null after a failure.
template <typename Made, typename Body>
GgStatus makingBoundary(Made **place, Body body) noexcept {
  return boundary([&] {
    if (!place)
      return invalidArgument("the place for the result is null");
    *place = nullptr;
    Result<std::unique_ptr<Made>> made = body();
    if (!made.failed())
      *place = made->release();
    return made.status();
  });
}

/// ggCompile. With `keep`, the program stays in memory for good.
GgStatus compileForC(const char *ir, size_t length, const GgCompileOptions *options,
                     GgKernel **kernel, bool keep);

} // namespace gg

#endif // GG_LIB_CAPI_BOUNDARY_H
