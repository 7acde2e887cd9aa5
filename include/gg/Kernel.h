//===- Kernel.h - The C++ API of gg -----------------------------*- C++ -*-===//
//
// A header over the C API, so that it binds no caller to a standard library or to LLVM. It throws
// nothing. gg-c/gg.h says what each call does.
//
//===----------------------------------------------------------------------===//

#ifndef GG_KERNEL_H
#define GG_KERNEL_H

#include "gg/Runtime/Status.h"

#include <initializer_list>
#include <memory>
#include <string_view>

namespace gg {

/// The outcome of a function of the C API that this thread has just called.
inline Status toStatus(GgStatus code) {
  return code == GG_OK ? Status() : Status{code, ggLastError()};
}

/// A row-major buffer with no gaps.
template <size_t Rank>
GgBuffer packed(const void *data, const int64_t (&sizes)[Rank]) {
  static_assert(Rank <= GG_MAX_RANK);
  GgBuffer buffer{const_cast<void *>(data), Rank, {}, {}};
  uint64_t stride = 1;
  for (size_t dim = Rank; dim-- > 0; stride *= uint64_t(sizes[dim])) {
    buffer.sizes[dim] = sizes[dim];
    buffer.strides[dim] = int64_t(stride);
  }
  return buffer;
}

struct CompileOptions {
  /// Empty for that of the first GPU, else "cpu".
  std::string target;
  /// Empty for the only function.
  std::string entry;
  bool emulate = false;
  bool keepPadding = false;
};

/// Copies share one kernel, which several threads may launch at once.
class Kernel {
public:
  static Result<Kernel> compile(std::string_view ir, const CompileOptions &options = {}) {
    auto orNull = [](const std::string &text) { return text.empty() ? nullptr : text.c_str(); };
    const GgCompileOptions plain{sizeof(plain), orNull(options.target), orNull(options.entry),
                                 options.emulate, options.keepPadding};
    GgKernel *made = nullptr;
    GG_TRY(toStatus(ggCompile(ir.data(), ir.size(), &plain, &made)));
    return Kernel(made);
  }

  static Result<Kernel> load(std::string_view plan, std::string_view binary) {
    GgKernel *made = nullptr;
    GG_TRY(toStatus(ggKernelLoad(plan.data(), plan.size(), binary.data(), binary.size(), &made)));
    return Kernel(made);
  }

  Status launch(const GgBuffer *buffers, size_t count, GgDevice device = {},
                void *stream = nullptr) const {
    return toStatus(ggLaunch(handle.get(), buffers, count, device, stream));
  }
  Status launch(std::initializer_list<GgBuffer> buffers, GgDevice device = {},
                void *stream = nullptr) const {
    return launch(buffers.begin(), buffers.size(), device, stream);
  }

  /// As JSON.
  std::string_view plan() const { return ggKernelPlan(handle.get()); }

private:
  friend class Operation;
  explicit Kernel(GgKernel *kernel) : handle(kernel, ggKernelDestroy) {}

  std::shared_ptr<GgKernel> handle;
};

inline Status limitMultiprocessors(int32_t limit) {
  return toStatus(ggSetMultiprocessorLimit(limit));
}

inline Status synchronize(GgDevice device = {}) { return toStatus(ggSynchronize(device)); }

} // namespace gg

#endif // GG_KERNEL_H
