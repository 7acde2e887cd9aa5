//===- Operation.h - The typed calls, in C++ --------------------*- C++ -*-===//
//
// A header over gg-c/operations.h, which says what each call does. It throws nothing.
//
//===----------------------------------------------------------------------===//

#ifndef GG_OPERATION_H
#define GG_OPERATION_H

#include "gg-c/operations.h"
#include "gg/Kernel.h"

#include <vector>

namespace gg {

/// A row-major tensor with no gaps.
template <size_t Rank>
GgTensor packed(const void *data, GgType type, const int64_t (&sizes)[Rank]) {
  const GgBuffer buffer = packed(data, sizes);
  GgTensor tensor{buffer.data, type, Rank, {}, {}};
  for (size_t dim = 0; dim < Rank; ++dim) {
    tensor.sizes[dim] = buffer.sizes[dim];
    tensor.strides[dim] = buffer.strides[dim];
  }
  return tensor;
}

/// Copies share one operation, which several threads may run at once. Options need no `size`.
class Operation {
public:
  using Tensors = std::vector<GgTensor>;

  static Result<Operation> product(const Tensors &tensors, GgProductOptions options = {},
                                   GgDevice device = {}) {
    return plan(ggPlanProduct, tensors, options, device);
  }
  static Result<Operation> quantize(const Tensors &tensors, GgQuantizeOptions options,
                                    GgDevice device = {}) {
    return plan(ggPlanQuantize, tensors, options, device);
  }
  static Result<Operation> moe(const Tensors &tensors, GgMoeOptions options = {},
                               GgDevice device = {}) {
    return plan(ggPlanMoe, tensors, options, device);
  }
  static Result<Operation> moeBackward(const Tensors &tensors, GgMoeOptions options,
                                       GgDevice device = {}) {
    return plan(ggPlanMoeBackward, tensors, options, device);
  }
  static Result<Operation> of(const Kernel &kernel, const std::vector<GgBuffer> &buffers,
                              GgDevice device = {}) {
    GgOperation *made = nullptr;
    GG_TRY(
        toStatus(ggPlanKernel(kernel.handle.get(), buffers.data(), buffers.size(), device, &made)));
    return Operation(made);
  }

  size_t tensorCount() const { return ggOperationTensorCount(handle.get()); }
  GgTensor tensor(size_t index) const { return ggOperationTensor(handle.get(), index); }
  size_t tensorBytes(size_t index) const { return ggOperationTensorBytes(handle.get(), index); }
  size_t workspaceBytes() const { return ggOperationWorkspaceBytes(handle.get()); }

  /// `workspace` is null, or has `workspaceBytes`.
  Status run(const std::vector<void *> &addresses, void *workspace = nullptr,
             void *stream = nullptr) const {
    return toStatus(ggRun(handle.get(), addresses.data(), addresses.size(), workspace,
                          workspaceBytes(), stream));
  }
  Status run(const std::vector<void *> &addresses, const GgAllocator &allocator,
             void *stream = nullptr) const {
    return toStatus(
        ggRunWithAllocator(handle.get(), addresses.data(), addresses.size(), &allocator, stream));
  }

private:
  explicit Operation(GgOperation *operation) : handle(operation, ggOperationDestroy) {}

  template <typename Plan, typename Options>
  static Result<Operation> plan(Plan function, const Tensors &tensors, Options &options,
                                GgDevice device) {
    options.size = sizeof(options);
    GgOperation *made = nullptr;
    GG_TRY(toStatus(function(tensors.data(), tensors.size(), &options, device, &made)));
    return Operation(made);
  }

  std::shared_ptr<GgOperation> handle;
};

} // namespace gg

#endif // GG_OPERATION_H
