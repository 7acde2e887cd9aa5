//===- Python.cpp - What only the Python package calls --------------------===//
//
// Reading a tensor's sizes and strides in Python costs about as much as half a launch. DLPack's
// exchange table does it in C, and binds gg to no framework and to no version of Python.
//
//===----------------------------------------------------------------------===//

#include "Boundary.h"
#include "gg/Calls/Calls.h"
#include "gg/Compiler/Compiler.h"

#include <algorithm>

using namespace gg;

namespace {

/// DLPack's DLTensor.
struct Exported {
  char *data;
  int32_t deviceType, deviceIndex, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *sizes, *strides;
  uint64_t offset;
};

/// DLPack's DLPackExchangeAPI, of major version 1.
struct Exchange {
  uint32_t major, minor;
  void *others[4];
  int (*exportTensor)(void *object, Exported *tensor);
};

} // namespace

extern "C" {

/// What the package finds in its process: Python's stable ABI, and its framework's table.
struct GgPython {
  const Exchange *exchange;
  void *none;
  ptrdiff_t (*tupleSize)(void *tuple);
  void *(*tupleItem)(void *tuple, ptrdiff_t index);
  void (*clearError)();
  void *(*releaseLock)();
  void (*takeLock)(void *state);
};

/// A kind of call with its options, which Python makes once.
struct GgPythonCall {
  const GgPython *python;
  const void *options;
  int32_t kind;
};

/// ggRun's arguments as one, which ctypes passes several times as fast. The addresses follow.
struct GgPythonRun {
  const GgOperation *operation;
  void *workspace;
  size_t bytes;
  void *stream;
};

// These two are called with Python's lock held, and take a tuple of tensors and None.

/// The identity of the call that they get, if it needs no compiler and no error; else null.
GG_API const void *ggPythonFind(const GgPythonCall *call, void *tensors);
/// `identity` comes in as ggPythonFind gave it.
GG_API GgStatus ggPythonPlan(const GgPythonCall *call, void *tensors, GgOperation **operation,
                             const void **identity, GgDevice *device);

GG_API GgStatus ggPythonRun(const GgPythonRun *run);
/// Keeps a kernel in memory for as long as the process lasts.
GG_API GgStatus ggPythonCompile(const char *ir, size_t length, const GgCompileOptions *options,
                                GgKernel **kernel);
GG_API int64_t ggPythonMemoryHits();
}

namespace {

GgType typeOf(const Exported &tensor) {
  constexpr struct {
    uint8_t code, bits;
    GgType type;
  } kTypes[] = {{4, 16, GG_BF16}, {2, 16, GG_F16},      {2, 32, GG_F32},  {0, 32, GG_I32},
                {0, 64, GG_I64},  {1, 8, GG_BYTE},      {10, 8, GG_E4M3}, {11, 8, GG_E4M3_FNUZ},
                {14, 8, GG_E8M0}, {17, 8, GG_E2M1_PAIR}};
  for (const auto &known : kTypes)
    if (known.code == tensor.code && known.bits == tensor.bits * tensor.lanes)
      return known.type;
  return GG_ABSENT;
}

std::optional<GgDevice> deviceOf(const Exported &tensor) {
  constexpr int kCpu = 1, kCuda = 2, kRocm = 10;
  if (tensor.deviceType == kCuda || tensor.deviceType == kRocm)
    return GgDevice{tensor.deviceType == kCuda ? GG_DEVICE_CUDA : GG_DEVICE_HIP,
                    tensor.deviceIndex};
  return tensor.deviceType == kCpu ? std::optional(GgDevice{GG_DEVICE_CPU, 0}) : std::nullopt;
}

/// The package finds better words for what is wrong with a tensor.
Result<CallRequest> describe(const GgPythonCall &call, void *objects, GgTensor *tensors) {
  const GgPython &python = *call.python;
  const auto count = size_t(std::min<ptrdiff_t>(python.tupleSize(objects), GG_MOE_TENSORS));
  std::optional<GgDevice> device;
  for (size_t index = 0; index < count; ++index) {
    void *object = python.tupleItem(objects, ptrdiff_t(index));
    tensors[index].type = GG_ABSENT;
    if (object == python.none)
      continue;
    Exported found{};
    if (python.exchange->exportTensor(object, &found) != 0) {
      python.clearError();
      return invalidArgument("a tensor has no memory that a kernel could use");
    }
    const std::optional<GgDevice> own = deviceOf(found);
    if (!own || (device && (device->kind != own->kind || device->index != own->index)))
      return invalidArgument("the tensors must all be on the CPU, or all on one GPU");
    device = own;
    tensors[index] = {found.data + found.offset, typeOf(found), found.rank, {}, {}};
    if (tensors[index].type == GG_ABSENT || found.rank > GG_MAX_RANK)
      return invalidArgument("a tensor has a type or a rank that gg does not take");
    std::copy_n(found.sizes, found.rank, tensors[index].sizes);
    std::copy_n(found.strides, found.rank, tensors[index].strides);
  }
  return CallRequest{
      CallKind(call.kind), {tensors, count}, call.options, device.value_or(GgDevice())};
}

} // namespace

const void *ggPythonFind(const GgPythonCall *call, void *objects) {
  const void *identity = nullptr;
  (void)boundary([&]() -> Status {
    GgTensor tensors[GG_MOE_TENSORS];
    Result<CallRequest> request = describe(*call, objects, tensors);
    GG_TRY(request.status());
    request->mayCompile = false;
    Result<std::shared_ptr<const BoundCall>> found = planCall(*request);
    identity = found.failed() ? nullptr : found->get();
    return {};
  });
  return identity;
}

GgStatus ggPythonPlan(const GgPythonCall *call, void *objects, GgOperation **operation,
                      const void **identity, GgDevice *device) {
  return makingBoundary(operation, [&]() -> Result<std::unique_ptr<GgOperation>> {
    GgTensor tensors[GG_MOE_TENSORS];
    Result<CallRequest> request = describe(*call, objects, tensors);
    GG_TRY(request.status());
    request->counted = *identity != nullptr;
    const std::unique_ptr<void, void (*)(void *)> unlocked(call->python->releaseLock(),
                                                           call->python->takeLock);
    Result<std::shared_ptr<const BoundCall>> planned = planCall(*request);
    GG_TRY(planned.status());
    *identity = planned->get();
    *device = request->device;
    return std::make_unique<GgOperation>(GgOperation{*planned});
  });
}

GgStatus ggPythonRun(const GgPythonRun *run) {
  return ggRun(run->operation, reinterpret_cast<void *const *>(run + 1),
               ggOperationTensorCount(run->operation), run->workspace, run->bytes, run->stream);
}

GgStatus ggPythonCompile(const char *ir, size_t length, const GgCompileOptions *options,
                         GgKernel **kernel) {
  return compileForC(ir, length, options, kernel, /*keep=*/true);
}

int64_t ggPythonMemoryHits() { return cacheCounts().memoryHits; }
