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

constexpr const char *kProductNames[GG_PRODUCT_TENSORS] = {"a",
                                                           "b",
                                                           "offsets",
                                                           "bias",
                                                           "alpha",
                                                           "a's scale",
                                                           "a's global scale",
                                                           "b's scale",
                                                           "b's global scale",
                                                           "out"};
constexpr const char *kQuantizeNames[GG_QUANTIZE_TENSORS] = {"x", "within", "data", "scale",
                                                             "global scale"};
constexpr const char *kMoeNames[GG_MOE_TENSORS] = {"x",
                                                   "weights",
                                                   "w_up",
                                                   "w_down",
                                                   "bias_up",
                                                   "bias_down",
                                                   "ids",
                                                   "w_up's scale",
                                                   "w_up's global scale",
                                                   "w_down's scale",
                                                   "w_down's global scale",
                                                   "parameters",
                                                   "y",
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
                                                   "bias_down's gradient"};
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
  return key << given.up << given.down << given.activation << given.interleaved << given.gradients;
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
      return invalidArgument(name + ": a size is not between 0 and the limit of " +
                             std::to_string(kMaxExtent));
    if (stride < 0 || __int128_t(stride) * std::max<int64_t>(size, 1) > int64_t(1) << 56)
      return invalidArgument(name + ": a stride is negative, or reaches past any address");
  }
  return {};
}

/// A bit for each result that may share memory with an input.
uint32_t findOverlaps(ArrayRef<GgTensor> tensors, size_t firstResult) {
  uint32_t overlaps = 0;
  for (size_t index = firstResult; index < tensors.size(); ++index) {
    const GgTensor &result = tensors[index];
    if (result.type == GG_ABSENT || !result.data)
      continue;
    const auto start = reinterpret_cast<uintptr_t>(result.data), end = start + spanOf(result);
    for (const GgTensor &input : tensors.take_front(firstResult))
      if (const auto other = reinterpret_cast<uintptr_t>(input.data);
          input.type != GG_ABSENT && other < end && start < other + spanOf(input))
        overlaps |= 1U << index;
  }
  return overlaps;
}

template <typename Options>
Planned planOrFind(const CallRequest &request, void (*plan)(Planner &, const Options &),
                   ArrayRef<const char *> names, size_t firstResult) {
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
  uint32_t forced = findOverlaps(request.tensors, firstResult);
  key << forced;
  {
    const std::lock_guard guard(known->lock);
    if (const auto found = known->calls.find(key.bytes); found != known->calls.end()) {
      if (!request.counted)
        countMemoryHit();
      return found->second;
    }
  }

  for (auto [tensor, name] : llvm::zip(request.tensors, names))
    GG_TRY(checkTensor(tensor, name));
  while (true) {
    Planner planner(request, options.tuning, names, forced);
    plan(planner, options);
    if (std::exchange(forced, planner.forcedCopies) != planner.forcedCopies)
      continue;
    Planned call = planner.finish();
    if (call.failed() || !*call)
      return call;
    if (!request.mayCompile) // Such a request counts only if all of it was found.
      countMemoryHit();
    const std::lock_guard guard(known->lock);
    if (known->calls.size() >= kMostCalls)
      known->calls.clear();
    return known->calls.try_emplace(key.bytes, *call).first->second;
  }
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

Planned gg::planCall(const CallRequest &request) {
  switch (request.kind) {
  case CallKind::Product: {
    // The address of separate matrices says nothing of where they are.
    const bool separate = static_cast<const GgProductOptions *>(request.options)->separate != 0;
    return planOrFind(request, planProduct, kProductNames,
                      separate ? GG_PRODUCT_TENSORS : GG_PRODUCT_OUT);
  }
  case CallKind::Quantize:
    return planOrFind(request, planQuantize, kQuantizeNames, GG_QUANTIZE_DATA);
  case CallKind::Moe:
    return planOrFind(request, planMoe, ArrayRef(kMoeNames).take_front(GG_MOE_GRADIENTS), GG_MOE_Y);
  case CallKind::MoeBackward:
    return planOrFind(request, planMoeBackward, kMoeNames, GG_MOE_GRADIENTS);
  case CallKind::Route:
    return planOrFind(request, planRoute, kRouteNames, GG_ROUTE_OFFSETS);
  case CallKind::Combine:
    return planOrFind(request, planCombine, kCombineNames, GG_COMBINE_OUT);
  }
  return invalidArgument("there is no such kind of call");
}
