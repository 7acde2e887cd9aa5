//===- Operation.cpp - The types of the typed calls -----------------------===//

#include "gg/Runtime/Operation.h"

#include <algorithm>

using namespace gg;

std::string_view gg::spell(GgType type) {
  constexpr std::string_view kNames[] = {"",           "bf16",      "f16",      "f32",
                                         "i32",        "i64",       "i8",       "f8E4M3FN",
                                         "f8E4M3FNUZ", "f8E8M0FNU", "f4E2M1FN", "i4"};
  return size_t(type) < std::size(kNames) ? kNames[type] : "";
}

int64_t gg::bytesOf(GgType type) { return elementBytes(spell(type)); }

int64_t gg::spanOf(const GgTensor &tensor) {
  GgBuffer buffer = {nullptr, tensor.rank, {}, {}};
  std::copy_n(tensor.sizes, tensor.rank, buffer.sizes);
  std::copy_n(tensor.strides, tensor.rank, buffer.strides);
  return spanOf(buffer, int(8 * bytesOf(GgType(tensor.type))));
}

Result<std::shared_ptr<const BoundCall>>
gg::bindTensors(const std::shared_ptr<const Program> &program, const GgTensor *tensors,
                size_t count, GgDevice device) {
  const std::vector<BufferPlan> &plans = program->plan.interface.buffers;
  GgBuffer buffers[kMaxBuffers] = {};
  for (size_t index = 0; index < std::min(count, plans.size()); ++index) {
    const BufferPlan &plan = plans[index];
    const GgTensor &tensor = tensors[index];
    const bool pairs = plan.type == spell(GG_E2M1_PAIR) || plan.type == spell(GG_INT4_PAIR);
    const std::string given(spell(GgType(tensor.type)));
    // Checkpoints store these as plain bytes.
    if (!plan.unused() && given != plan.type &&
        !(tensor.type == GG_BYTE && (pairs || plan.type == spell(GG_E8M0))))
      return invalidArgument(plan.name + " must be " + plan.type + ", not " + given);
    if (plan.separate && reinterpret_cast<uintptr_t>(tensor.data) % plan.alignment != 0)
      return invalidArgument("the tensors of " + plan.name + " must be aligned to " +
                             std::to_string(plan.alignment) + " bytes");
    buffers[index].rank = tensor.rank;
    for (int dim = 0; dim < tensor.rank; ++dim) {
      buffers[index].sizes[dim] = tensor.sizes[dim] * (pairs && dim == plan.contiguousDim ? 2 : 1);
      buffers[index].strides[dim] =
          tensor.strides[dim] * (pairs && dim != plan.contiguousDim ? 2 : 1);
    }
  }
  Result<Sequence> sequence = program->bind(buffers, count, device);
  GG_TRY(sequence.status());
  auto call = std::make_shared<BoundCall>(std::move(*sequence));
  call->program = program;
  call->tensors.assign(tensors, tensors + count);
  return std::shared_ptr<const BoundCall>(call);
}
