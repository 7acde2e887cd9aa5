//===- CallSite.h - A function that fits itself to its buffers --*- C++ -*-===//

#ifndef GG_LIB_CAPI_CALLSITE_H
#define GG_LIB_CAPI_CALLSITE_H

#include "gg/Runtime/AppendOnlyList.h"
#include "gg/Runtime/Status.h"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gg {

/// The function of a `ggCall` on one device. With `gg.any_layout` it has a program for each set of
/// layouts that its buffers come in; without, it has one.
class CallSite {
public:
  static Result<std::unique_ptr<CallSite>> create(std::string_view ir, GgDevice device);
  ~CallSite();

  /// Without parsing it.
  static bool takesAnyLayout(std::string_view ir);

  /// May be called from several threads at once.
  Status launch(const GgBuffer *buffers, size_t count, void *stream);

  const std::string ir;
  const GgDevice device;

private:
  struct Tensor;
  struct Variant;

  CallSite(std::string_view ir, GgDevice device);
  Result<const Variant *> findVariant(const GgBuffer *buffers, size_t count);
  Status run(const GgBuffer *buffers, size_t count, void *stream);

  /// One for each buffer, if the function takes any layout.
  std::vector<Tensor> tensors;
  /// Such as " (at layer.mlir:9:8)".
  std::string place;
  AppendOnlyList<Variant> variants;
};

} // namespace gg

#endif // GG_LIB_CAPI_CALLSITE_H
