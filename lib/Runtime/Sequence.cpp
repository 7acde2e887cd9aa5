//===- Sequence.cpp - Launches that lack only their addresses -------------===//

#include "gg/Runtime/Sequence.h"

#include "gg/Runtime/Faults.h"
#include "gg/Runtime/Gpu.h"

#include <algorithm>
#include <cstdlib>

using namespace gg;
using std::to_string;

namespace {

constexpr int kLineBytes = 16;
/// As the drivers' own allocations are aligned, so that no temporary starts within a cache line.
constexpr size_t kTemporaryAlignment = 256;
/// More than any device has, and little enough that the sum of all temporaries cannot overflow.
constexpr int64_t kMaxElements = int64_t(1) << 45;

Status checkWorkspace(const void *memory) {
  if (reinterpret_cast<uintptr_t>(memory) % kLineBytes)
    return invalidArgument("the workspace is not aligned to 16 bytes");
  return {};
}

} // namespace

Status gg::pack(GgBuffer &shape, int bits, int contiguousDim, int lineBytes) {
  const int64_t unit = std::max(lineBytes * 8 / bits, 1), last = shape.rank - 1;
  int64_t stride = 1;
  for (int64_t step = last; step >= 0; --step) {
    const int64_t dim = step == last ? contiguousDim : step == contiguousDim ? last : step;
    const int64_t size = std::max<int64_t>(shape.sizes[dim], 1);
    if (size > kMaxExtent || (step > 0 && stride > kMaxElements / size) ||
        (stride > kMaxElements / size && !isEmpty(shape)))
      return invalidArgument("a result or a temporary would be too large for any device");
    shape.strides[dim] = stride;
    stride = step > 0 ? (stride * size + unit - 1) / unit * unit : 0;
  }
  return {};
}

int64_t gg::spanOf(const GgBuffer &buffer, int bits) {
  __int128_t elements = 1;
  for (int dim = 0; dim < buffer.rank; ++dim)
    elements += __int128_t(buffer.sizes[dim] - 1) * buffer.strides[dim];
  return isEmpty(buffer) ? 0 : toBytes(int64_t(std::min<__int128_t>(elements, 1LL << 56)), bits);
}

GgBuffer Sequence::withStandInAddress(const View &view) {
  GgBuffer buffer = view.buffer;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing follows it.
  buffer.data = reinterpret_cast<void *>(uintptr_t(view.tensor + 1) << 32);
  return buffer;
}

int Sequence::addGiven(std::string name) {
  tensors.push_back({std::move(name)});
  return int(given++);
}

Result<Sequence::View> Sequence::addTemporary(GgBuffer shape, int bits, int contiguousDim) {
  GG_TRY(pack(shape, bits, contiguousDim, kLineBytes));
  const auto bytes = size_t(spanOf(shape, bits));
  tensors.push_back({{}, (bytes + kTemporaryAlignment - 1) & -kTemporaryAlignment});
  return View{int(tensors.size()) - 1, shape};
}

Status Sequence::add(std::shared_ptr<const CompiledKernel> kernel, const std::vector<View> &views) {
  GG_TRY(kernel->checkDevice(device));
  GgBuffer buffers[kMaxBuffers], checked[kMaxBuffers];
  std::transform(views.begin(), views.begin() + ptrdiff_t(std::min(views.size(), kMaxBuffers)),
                 buffers, withStandInAddress);
  GG_TRY(kernel->signature.check(buffers, views.size(), checked));

  const int number = int(steps.size());
  Step &step = steps.emplace_back(Step{std::move(kernel), views});
  for (size_t index = 0; index < views.size(); ++index) {
    const BufferPlan &plan = step.kernel->plan.buffers[index];
    Tensor &tensor = tensors[views[index].tensor];
    step.views[index].buffer = checked[index];
    if (plan.unused() || isEmpty(checked[index]))
      continue;
    if (tensor.first < 0)
      tensor.first = number;
    tensor.last = number;
    if (plan.access != BufferPlan::Access::Read)
      tensor.written = std::min(tensor.written, number);
    tensor.alignment = std::max(tensor.alignment,
                                plan.separate ? int(sizeof(void *))
                                              : std::max(plan.alignment, elementBytes(plan.type)));
  }
  return {};
}

/// From the largest on, each goes into the first gap between those that it must live beside.
void Sequence::placeTemporaries() {
  std::vector<Tensor *> waiting, placed;
  for (size_t index = given; index < tensors.size(); ++index)
    if (uses(int(index)))
      waiting.push_back(&tensors[index]);
  std::sort(waiting.begin(), waiting.end(), [](const Tensor *a, const Tensor *b) {
    return a->bytes != b->bytes ? a->bytes > b->bytes : a < b;
  });
  for (Tensor *tensor : waiting) {
    for (const Tensor *other : placed)
      if (other->first <= tensor->last && tensor->first <= other->last &&
          other->offset < tensor->offset + tensor->bytes)
        tensor->offset = std::max(tensor->offset, other->offset + other->bytes);
    placed.insert(std::find_if(placed.begin(), placed.end(),
                               [&](const Tensor *other) { return other->offset > tensor->offset; }),
                  tensor);
    workspace = std::max(workspace, tensor->offset + tensor->bytes);
  }
}

Status Sequence::checkAddresses(void *const *addresses, size_t count, bool mayLackResults) const {
  if (count != given || !addresses)
    return invalidArgument("the operation takes " + to_string(given) + " addresses, not " +
                           to_string(addresses ? count : 0));
  for (size_t index = 0; index < given; ++index) {
    const Tensor &tensor = tensors[index];
    if (!tensor.alignment ||
        (!addresses[index] && mayLackResults && tensor.written == tensor.first))
      continue;
    if (!addresses[index])
      return invalidArgument(tensor.name + ": the address is null");
    if (reinterpret_cast<uintptr_t>(addresses[index]) & (tensor.alignment - 1))
      return invalidArgument(tensor.name + ": the address is not aligned to " +
                             to_string(tensor.alignment) + " bytes");
    for (size_t other = 0; tensor.written <= tensor.last && other < given; ++other)
      if (other != index && addresses[other] == addresses[index] &&
          tensors[other].last >= tensor.written)
        return invalidArgument(tensor.name + ": it is written, so it may not overlap " +
                               tensors[other].name);
  }
  return {};
}

template <typename AddressOf>
Status Sequence::queue(const Step &step, AddressOf addressOf, void *stream) const {
  GgBuffer buffers[kMaxBuffers];
  for (size_t index = 0; index < step.views.size(); ++index) {
    buffers[index] = step.views[index].buffer;
    buffers[index].data = addressOf(size_t(step.views[index].tensor));
  }
  return step.kernel->queue(buffers, device, stream);
}

Status Sequence::run(void *const *addresses, size_t count, void *memory, size_t bytes,
                     void *stream) const {
  GG_TRY(checkAddresses(addresses, count, false));
  if (memory && bytes < workspace)
    return invalidArgument("the workspace has " + to_string(bytes) +
                           " bytes, but the operation needs " + to_string(workspace));
  GG_TRY(checkWorkspace(memory));
  // Only before the first step: one that is left out would leave the results unwritten.
  GG_TRY(takeFault({device, stream}));
  auto queueAll = [&](void *start) -> Status {
    auto addressOf = [&](size_t tensor) {
      return tensor < given ? addresses[tensor]
                            : static_cast<char *>(start) + tensors[tensor].offset;
    };
    for (const Step &step : steps)
      GG_TRY(queue(step, addressOf, stream));
    return {};
  };
  if (memory || workspace == 0)
    return queueAll(memory);

  if (device.kind == GG_DEVICE_CPU) {
    const std::unique_ptr<void, void (*)(void *)> own(
        std::aligned_alloc(kTemporaryAlignment, workspace), std::free);
    if (!own)
      return deviceFailure("there is no memory for a workspace of " + to_string(workspace) +
                           " bytes");
    return queueAll(own.get());
  }
  Result<std::unique_ptr<Gpu>> gpu = Gpu::open(device);
  GG_TRY(gpu.status());
  Result<void *> own = (*gpu)->allocateOn(stream, workspace);
  GG_TRY(own.status());
  const Status queued = queueAll(*own), released = (*gpu)->releaseOn(stream, *own);
  return queued.failed() ? queued : released;
}

Status Sequence::run(void *const *addresses, size_t count, const GgAllocator &allocator,
                     void *stream) const {
  GG_TRY(checkAddresses(addresses, count, true));
  GG_TRY(takeFault({device, stream}));
  std::vector<void *> all(addresses, addresses + given);
  all.resize(tensors.size());
  auto release = [&](int step) {
    for (size_t index = given; index < all.size(); ++index)
      if (all[index] && tensors[index].last <= step)
        allocator.release(allocator.context, index, std::exchange(all[index], nullptr));
  };
  auto queueStep = [&](int step) -> Status {
    for (size_t index = 0; index < all.size(); ++index) {
      if (tensors[index].first != step || all[index])
        continue;
      all[index] = allocator.allocate(allocator.context, index, tensors[index].bytes);
      if (!all[index])
        return deviceFailure("the allocator gave no memory");
      GG_TRY(checkWorkspace(all[index]));
    }
    return queue(steps[step], [&](size_t tensor) { return all[tensor]; }, stream);
  };
  Status status;
  for (int step = 0; step < int(steps.size()) && !status.failed(); ++step) {
    status = queueStep(step);
    release(status.failed() ? int(steps.size()) : step);
  }
  return status;
}
