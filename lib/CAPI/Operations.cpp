//===- Operations.cpp - Running an operation, which needs no compiler -----===//

#include "Boundary.h"
#include "gg/Runtime/Operation.h"

#include <algorithm>

using namespace gg;

/// Four bits are counted in pairs.
static GgTensor describe(const BufferPlan &plan, const GgBuffer &buffer) {
  GgTensor tensor = {};
  for (int type = GG_BF16; type <= GG_INT4_PAIR; ++type)
    if (spell(GgType(type)) == plan.type)
      tensor = {nullptr, type, int32_t(buffer.rank), {}, {}};
  const bool pairs = holdsPairs(tensor.type);
  for (int dim = 0; dim < tensor.rank; ++dim) {
    tensor.sizes[dim] = buffer.sizes[dim] / (pairs && dim == plan.contiguousDim ? 2 : 1);
    tensor.strides[dim] = buffer.strides[dim] / (pairs && dim != plan.contiguousDim ? 2 : 1);
  }
  return tensor;
}

GgStatus ggPlanKernel(const GgKernel *kernel, const GgBuffer *buffers, size_t count,
                      GgDevice device, GgOperation **operation) {
  return makingBoundary(operation, [&]() -> Result<std::unique_ptr<GgOperation>> {
    if (!kernel)
      return invalidArgument("the kernel is null");
    Result<Sequence> sequence = kernel->program->bind(buffers, count, device);
    GG_TRY(sequence.status());
    auto call = std::make_shared<BoundCall>(std::move(*sequence));
    call->program = kernel->program;
    for (size_t index = 0; index < count; ++index)
      call->tensors.push_back(
          describe(call->program->plan.interface.buffers[index], buffers[index]));
    return std::make_unique<GgOperation>(GgOperation{call});
  });
}

void ggOperationDestroy(GgOperation *operation) { delete operation; }

size_t ggOperationTensorCount(const GgOperation *operation) {
  return operation ? operation->call->tensors.size() : 0;
}

GgTensor ggOperationTensor(const GgOperation *operation, size_t index) {
  return index < ggOperationTensorCount(operation) ? operation->call->tensors[index] : GgTensor{};
}

size_t ggOperationTensorBytes(const GgOperation *operation, size_t index) {
  const bool used =
      index < ggOperationTensorCount(operation) && operation->call->sequence.uses(int(index));
  return used ? size_t(spanOf(operation->call->tensors[index])) : 0;
}

size_t ggOperationWorkspaceBytes(const GgOperation *operation) {
  return operation ? operation->call->sequence.workspaceBytes() : 0;
}

const char *ggOperationPlan(const GgOperation *operation) {
  return operation ? operation->call->program->json.c_str() : nullptr;
}

GgStatus ggRun(const GgOperation *operation, void *const *addresses, size_t count, void *workspace,
               size_t workspaceBytes, void *stream) {
  return boundary([&] {
    if (!operation)
      return invalidArgument("the operation is null");
    return operation->call->sequence.run(addresses, count, workspace, workspaceBytes, stream);
  });
}

GgStatus ggRunWithAllocator(const GgOperation *operation, void *const *addresses, size_t count,
                            const GgAllocator *allocator, void *stream) {
  return boundary([&] {
    if (!operation || !allocator || !allocator->allocate || !allocator->release)
      return invalidArgument("the operation, the allocator or one of its functions is null");
    return operation->call->sequence.run(addresses, count, *allocator, stream);
  });
}
