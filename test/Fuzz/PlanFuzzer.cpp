//===- PlanFuzzer.cpp - libFuzzer's target for the plan reader ------------===//
//
// A plan that is accepted must be written back as one that reads the same, and must let the runtime
// check buffers and fill an argument block without undefined behaviour.
//
//===----------------------------------------------------------------------===//

#include "gg/Runtime/Executable.h"

#include <cstdlib>
#include <random>

using namespace gg;

/// Mostly one that fits, so that the later checks are reached.
static GgBuffer makeBuffer(const BufferPlan &plan, void *address, std::mt19937 &random) {
  constexpr int64_t kEdges[] = {INT64_MIN, -1, 0, 1, kMaxExtent, int64_t(1) << 58, INT64_MAX};
  auto sometimesAnEdge = [&](int64_t usual) {
    return random() % 16 ? usual : kEdges[random() % std::size(kEdges)];
  };
  GgBuffer buffer{address, int64_t(plan.shape.size()), {}, {}};
  for (int dim = 0; dim < buffer.rank; ++dim) {
    buffer.sizes[dim] = sometimesAnEdge(plan.shape[dim].size < 0 ? 2 : plan.shape[dim].size);
    buffer.strides[dim] = sometimesAnEdge(dim == plan.contiguousDim ? 1 : 1 << (20 - 4 * dim));
  }
  return buffer;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const std::string_view text(reinterpret_cast<const char *>(data), size);
  Result<LaunchPlan> plan = planFromJson(text);
  if (plan.failed())
    return 0;
  Result<LaunchPlan> again = planFromJson(toJson(*plan));
  if (again.failed() || toJson(*again) != toJson(*plan))
    std::abort();

  const Signature signature(*plan);
  std::mt19937 random(std::hash<std::string_view>()(text));
  for (int round = 0; round < 16; ++round) {
    std::vector<GgBuffer> buffers, checked(plan->buffers.size());
    buffers.reserve(checked.size());
    for (const BufferPlan &buffer : plan->buffers)
      buffers.push_back(
          makeBuffer(buffer, reinterpret_cast<void *>((buffers.size() + 1) << 30), random));
    if (signature.check(buffers.data(), buffers.size(), checked.data()).failed())
      continue;
    ArgumentBlock block;
    fillArguments(*plan, checked.data(), 1, nullptr, block);
    if (signature.work(checked.data()) < 0 || signature.raggedExtent(checked.data()) < 0)
      std::abort();
  }
  return 0;
}
