//===- Call.cpp - The entry point of code that an embedder generated ------===//

#include "Boundary.h"
#include "CallSite.h"
#include "Elements.h"
#include "gg/Runtime/Faults.h"

#include "llvm/ADT/STLFunctionalExtras.h"

using namespace gg;

namespace {

thread_local GgDevice callDevice = {GG_DEVICE_CPU, 0};
thread_local void *callStream = nullptr;

/// A site is known by its text: a JIT may free one and put another at the same address.
/// They are never freed, as another thread may call while the process exits.
auto *const sites = new AppendOnlyList<std::unique_ptr<CallSite>>;

Status call(std::string_view ir, const GgBuffer *buffers, size_t count) {
  const auto *site = sites->find([&](const std::unique_ptr<CallSite> &known) {
    return known->device.kind == callDevice.kind && known->device.index == callDevice.index &&
           known->ir == ir;
  });
  if (!site) {
    Result<std::unique_ptr<CallSite>> made = CallSite::create(ir, callDevice);
    GG_TRY(made.status());
    site = sites->add(std::move(*made));
  }
  return (*site)->launch(buffers, count, callStream);
}

/// With any layout the bytes are those of the elements, and gaps between them belong to others.
Elements findSpoiled(const char *ir, const GgBuffer &buffer, size_t bytes) {
  const bool strided =
      ir && CallSite::takesAnyLayout(ir) && buffer.rank >= 0 && buffer.rank <= GG_MAX_RANK;
  if (const int64_t elements = strided ? countElements(buffer) : 0;
      elements > 0 && bytes <= elements * sizeof(uint64_t))
    return {buffer, int(bytes * 8 / elements)};
  return {{buffer.data, 1, {int64_t(bytes)}, {1}}, 8};
}

void callOrFill(const char *ir, const GgBuffer *buffers, size_t count,
                llvm::function_ref<size_t(size_t)> resultBytes) {
  const GgStatus code =
      boundary([&] { return ir ? call(ir, buffers, count) : invalidArgument("the IR is null"); });
  if (code == GG_OK)
    return;
  (void)boundary([&]() -> Status {
    deferFailure({callDevice, callStream}, {code, ggLastError()});
    for (size_t index = 0; buffers && index < count; ++index)
      if (resultBytes(index) && buffers[index].data)
        GG_TRY(DeviceMemory(callDevice)
                   .setAllBits(findSpoiled(ir, buffers[index], resultBytes(index))));
    return {};
  });
}

} // namespace

void ggSetCallDevice(GgDevice device, void *stream) {
  callDevice = device;
  callStream = stream;
}

void ggCall(const char *ir, const GgBuffer *buffers, size_t count, size_t resultBytes) {
  callOrFill(ir, buffers, count,
             [&](size_t index) { return index + 1 == count ? resultBytes : 0; });
}

void ggCallMany(const char *ir, const GgBuffer *buffers, size_t count, const size_t *resultBytes) {
  callOrFill(ir, buffers, count,
             [&](size_t index) { return resultBytes ? resultBytes[index] : 0; });
}
