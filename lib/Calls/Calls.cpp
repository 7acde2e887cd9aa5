//===- Calls.cpp - Finding a call that has been planned before ------------===//
//
// A call that was seen before, with the same sizes and strides, is one look-up. One with other rows
// is planned anew, and finds its programs by their types, with no IR.
//
//===----------------------------------------------------------------------===//

#include "Planner.h"
#include "gg/Compiler/Files.h"

#include "llvm/ADT/StringMap.h"

#include <mutex>
#include <pthread.h>

using namespace gg;
using namespace gg::calls;
using llvm::ArrayRef;
using Planned = Result<std::shared_ptr<const BoundCall>>;

namespace {

/// Row counts change without end, so that many calls are then forgotten. Programs never are.
constexpr size_t kMostCalls = 1 << 13;

struct Index {
  std::mutex lock;
  llvm::StringMap<std::shared_ptr<const BoundCall>> calls;
  llvm::StringMap<std::shared_ptr<const Program>> programs;
};

/// Never freed: another thread may plan while the process exits.
Index *const known = new Index;

[[maybe_unused]] const int forkHandlers = pthread_atfork(
    [] { known->lock.lock(); }, [] { known->lock.unlock(); }, [] { known->lock.unlock(); });

constexpr const char *kProductNames[GG_PRODUCT_TENSORS] = {"mat_a",
                                                           "mat_b",
                                                           "offs",
                                                           "bias",
                                                           "alpha",
                                                           "mat_a's scale",
                                                           "mat_a's global_scale",
                                                           "mat_b's scale",
                                                           "mat_b's global_scale",
                                                           "out"};
constexpr const char *kQuantizeNames[GG_QUANTIZE_TENSORS] = {"x", "offs or counts", "data", "scale",
                                                             "global_scale"};
constexpr const char *kMoeNames[GG_MOE_TENSORS] = {"x",
                                                   "expert_weights",
                                                   "w_up",
                                                   "w_down",
                                                   "bias_up",
                                                   "bias_down",
                                                   "w_up's gate",
                                                   "lora_up's a",
                                                   "lora_up's b",
                                                   "lora_down's a",
                                                   "lora_down's b",
                                                   "expert_ids",
                                                   "offs or counts",
                                                   "w_up's scale",
                                                   "w_up's global_scale",
                                                   "w_down's scale",
                                                   "w_down's global_scale",
                                                   "the gate's scale",
                                                   "the gate's global_scale",
                                                   "parameters",
                                                   "out",
                                                   "the kept pre-activation",
                                                   "the kept offsets",
                                                   "the kept tokens",
                                                   "the kept positions",
                                                   "the kept weights",
                                                   "x's gradient",
                                                   "weights' gradient",
                                                   "w_up's gradient",
                                                   "w_down's gradient",
                                                   "bias_up's gradient",
                                                   "bias_down's gradient",
                                                   "the gate's gradient",
                                                   "the gradient of lora_up's a",
                                                   "the gradient of lora_up's b",
                                                   "the gradient of lora_down's a",
                                                   "the gradient of lora_down's b"};
constexpr const char *kRouteNames[GG_ROUTE_TENSORS] = {"ids",    "weights",   "offsets",
                                                       "tokens", "positions", "sorted weights"};
constexpr const char *kCombineNames[GG_COMBINE_TENSORS] = {"rows", "positions", "weights", "out"};

Key &operator<<(Key &key, const GgProductOptions &given) {
  return key << given.a << given.b << given.outType << given.strict << given.masked
             << given.accumulate << given.denseOut << given.separate;
}
Key &operator<<(Key &key, const GgQuantizeOptions &given) {
  return key << given.format << given.fnuz;
}
Key &operator<<(Key &key, const GgMoeOptions &given) {
  return key << given.up << given.down << given.activation << given.interleaved << given.gradients
             << given.tokenFormat;
}
Key &operator<<(Key &key, const GgRowOptions &given) { return key << given.groups; }

Status checkTensor(const GgTensor &tensor, const std::string &name) {
  if (tensor.type == GG_ABSENT)
    return {};
  if (spell(GgType(tensor.type)).empty())
    return invalidArgument(name + ": its type is no GgType");
  for (int dim = 0; dim < tensor.rank; ++dim) {
    // Only a swizzled scale, which is flat, can be longer than a kernel's dimension.
    const int64_t size = tensor.sizes[dim], stride = tensor.strides[dim];
    if (size < 0 || (size > kMaxExtent && tensor.rank > 1))
      return invalidArgument(name + " has a dimension of " + std::to_string(size) +
                             ", which is negative or past the limit of " +
                             std::to_string(kMaxExtent));
    if (stride < 0 || __int128_t(stride) * std::max<int64_t>(size, 1) > int64_t(1) << 56)
      return invalidArgument(name + ": a stride is negative, or reaches past any address");
  }
  return {};
}

/// A bit for each result that may share memory with an input.
uint64_t findOverlaps(ArrayRef<GgTensor> tensors, size_t firstResult) {
  uint64_t overlaps = 0;
  for (size_t index = firstResult; index < tensors.size(); ++index)
    if (tensors[index].type != GG_ABSENT && tensors[index].data)
      for (const GgTensor &input : tensors.take_front(firstResult))
        overlaps |= uint64_t(mayOverlap(tensors[index], input)) << index;
  return overlaps;
}

template <typename Options>
Planned planOrFind(const CallRequest &request, Effort most,
                   void (*plan)(Planner &, const Options &), size_t firstResult) {
  const ArrayRef<const char *> names = namesOf(request.kind);
  const auto &options = *static_cast<const Options *>(request.options);
  if (request.tensors.size() > names.size())
    return invalidArgument("the call has " + std::to_string(names.size()) + " tensors at most");
  Key key;
  key << request.kind << request.device.kind << request.device.index << options.tuning
      << environment(request.device.kind == GG_DEVICE_CPU ? "GG_EMULATE" : "GG_TARGET") << options;
  for (auto [tensor, name] : llvm::zip(request.tensors, names)) {
    key << tensor.type;
    if (tensor.type == GG_ABSENT)
      continue;
    if (tensor.rank < 0 || tensor.rank > GG_MAX_RANK)
      return invalidArgument(std::string(name) + ": its rank is not between 0 and 4");
    key << tensor.rank << reinterpret_cast<uintptr_t>(tensor.data) % kAligned;
    for (int dim = 0; dim < tensor.rank; ++dim)
      key << tensor.sizes[dim] << tensor.strides[dim];
  }
  uint64_t forced = findOverlaps(request.tensors, firstResult);
  key << forced;
  {
    const std::lock_guard guard(known->lock);
    if (const auto found = known->calls.find(key.bytes); found != known->calls.end()) {
      if (most != Effort::Check)
        countMemoryHit();
      return found->second;
    }
  }

  for (auto [tensor, name] : llvm::zip(request.tensors, names))
    GG_TRY(checkTensor(tensor, name));
  auto attempt = [&](Effort effort) {
    while (true) {
      Planner planner(request, options.tuning, effort, forced);
      plan(planner, options);
      if (std::exchange(forced, planner.forcedCopies) == planner.forcedCopies)
        return planner.finish();
    }
  };
  // Bad arguments are thus refused before anything is compiled.
  Planned call = attempt(std::min(most, Effort::Find));
  if (call.failed() || most == Effort::Check)
    return call;
  auto compile = [&] { call = attempt(Effort::Compile); };
  if (*call)
    countMemoryHit();
  else
    request.aroundCompiling ? request.aroundCompiling(compile) : compile();
  GG_TRY(call.status());
  const std::lock_guard guard(known->lock);
  if (known->calls.size() >= kMostCalls)
    known->calls.clear();
  return known->calls.try_emplace(key.bytes, *call).first->second;
}

Planned plan(const CallRequest &request, Effort most) {
  switch (request.kind) {
  case CallKind::Product: {
    // The address of separate matrices says nothing of where they are.
    const bool separate = static_cast<const GgProductOptions *>(request.options)->separate != 0;
    return planOrFind(request, most, planProduct, separate ? GG_PRODUCT_TENSORS : GG_PRODUCT_OUT);
  }
  case CallKind::Quantize:
    return planOrFind(request, most, planQuantize, GG_QUANTIZE_DATA);
  case CallKind::Moe:
    return planOrFind(request, most, planMoe, GG_MOE_Y);
  case CallKind::MoeBackward:
    return planOrFind(request, most, planMoeBackward, GG_MOE_GRADIENTS);
  case CallKind::Route:
    return planOrFind(request, most, planRoute, GG_ROUTE_OFFSETS);
  case CallKind::Combine:
    return planOrFind(request, most, planCombine, GG_COMBINE_OUT);
  }
  return invalidArgument("there is no such kind of call");
}

} // namespace

std::shared_ptr<const Program> calls::findIndexed(const Key &key) {
  const std::lock_guard guard(known->lock);
  return known->programs.lookup(key.bytes);
}

void calls::addToIndex(const Key &key, std::shared_ptr<const Program> program) {
  const std::lock_guard guard(known->lock);
  known->programs[key.bytes] = std::move(program);
}

ArrayRef<const char *> gg::namesOf(CallKind kind) {
  const ArrayRef<const char *> all[] = {
      kProductNames, kQuantizeNames, ArrayRef(kMoeNames).take_front(GG_MOE_GRADIENTS),
      kMoeNames,     kRouteNames,    kCombineNames};
  return all[int(kind)];
}

Planned gg::planCall(const CallRequest &request) { return plan(request, Effort::Compile); }

Planned gg::checkCall(const CallRequest &request) { return plan(request, Effort::Check); }

Result<GgTensor> gg::packedTensor(const char *name, GgType type, ArrayRef<int64_t> shape) {
  if (shape.size() > GG_MAX_RANK)
    return invalidArgument(name + std::string(" has over 4 dimensions"));
  GgTensor tensor = {nullptr, type, int32_t(shape.size()), {}, {}};
  uint64_t stride = 1; // Planning refuses sizes that make it wrap.
  for (int dim = tensor.rank - 1; dim >= 0; --dim) {
    tensor.sizes[dim] = shape[dim], tensor.strides[dim] = int64_t(stride);
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return tensor;
}
