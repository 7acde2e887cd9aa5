//===- Handlers.cpp - The typed calls, through XLA's FFI ------------------===//
//
// The workspace is a call's last result, so XLA plans it with its other buffers. Memory from the
// FFI's allocator would be freed while a command buffer still names it, and the CPU has none.
//
//===----------------------------------------------------------------------===//

#include "../Boundary.h"
#include "Request.h"

#include "xla/ffi/api/ffi.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace gg;
namespace ffi = ::xla::ffi;
using gg::xla::Request;

extern "C" {

/// The FFI's handler for a GgDeviceKind.
GG_API XLA_FFI_Handler *ggXlaHandler(int32_t kind);
/// `buffers` have the sizes of the request's first `count` slots. With a device it compiles the
/// call and tells its workspace. Without one it checks the call, and puts each later slot's type
/// and sizes into `buffers`.
GG_API GgStatus ggXlaPlan(const char *request, GgTensor *buffers, size_t count,
                          const GgDevice *device, size_t *workspaceBytes);
}

namespace {

Status run(GgDevice device, void *stream, ffi::RemainingArgs operands, ffi::RemainingRets results,
           std::string_view text) {
  Result<Request> request = Request::parse(text);
  GG_TRY(request.status());
  if (results.empty() || operands.size() + results.size() != request->slots.size() + 1)
    return invalidArgument("the custom call needs a buffer for each tensor, and a workspace");
  auto result = [&](size_t index) { return **results.get<ffi::AnyBuffer>(index); };
  for (size_t index = 0; index < request->slots.size(); ++index) {
    const ffi::AnyBuffer buffer = index < operands.size() ? *operands.get<ffi::AnyBuffer>(index)
                                                          : result(index - operands.size());
    const auto sizes = buffer.dimensions();
    GG_TRY(request->addBuffer(buffer.untyped_data(), {sizes.begin(), sizes.size()}));
  }
  Result<std::shared_ptr<const BoundCall>> call = request->plan(&device);
  GG_TRY(call.status());
  const auto addresses = llvm::map_to_vector<GG_MOE_TENSORS>(
      request->tensors, [](const GgTensor &tensor) { return tensor.data; });
  // A program that was lowered for sizes or a chip that were not known then may have too little.
  const Sequence &sequence = (*call)->sequence;
  const ffi::AnyBuffer workspace = result(results.size() - 1);
  const size_t bytes = workspace.size_bytes();
  const bool enough = bytes > 0 && bytes >= sequence.workspaceBytes();
  return sequence.run(addresses.data(), addresses.size(),
                      enough ? workspace.untyped_data() : nullptr, bytes, stream);
}

template <GgDeviceKind kKind>
ffi::Error runOn(void *stream, int32_t index, ffi::RemainingArgs operands,
                 ffi::RemainingRets results, std::string_view text) {
  const GgStatus code =
      boundary([&] { return run({kKind, index}, stream, operands, results, text); });
  if (code == GG_OK)
    return ffi::Error::Success();
  const bool misused = code == GG_INVALID_ARGUMENT || code == GG_INVALID_OFFSETS;
  return {misused ? ffi::ErrorCode::kInvalidArgument : ffi::ErrorCode::kInternal,
          std::string("gg: ") + ggLastError()};
}

ffi::Error runOnCpu(ffi::RemainingArgs operands, ffi::RemainingRets results,
                    std::string_view text) {
  return runOn<GG_DEVICE_CPU>(nullptr, 0, operands, results, text);
}

template <typename Binding>
auto withBuffers(Binding &&context) {
  return std::forward<Binding>(context)
      .RemainingArgs()
      .RemainingRets()
      .template Attr<std::string_view>("request");
}

auto bindGpu() {
  return withBuffers(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void *>>().Ctx<ffi::DeviceOrdinal>());
}

} // namespace

XLA_FFI_DEFINE_HANDLER(kCpu, runOnCpu, withBuffers(ffi::Ffi::Bind()));
XLA_FFI_DEFINE_HANDLER(kCuda, runOn<GG_DEVICE_CUDA>, bindGpu(),
                       {ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER(kHip, runOn<GG_DEVICE_HIP>, bindGpu(), {ffi::Traits::kCmdBufferCompatible});

XLA_FFI_Handler *ggXlaHandler(int32_t kind) {
  return kind == GG_DEVICE_CUDA ? kCuda : kind == GG_DEVICE_HIP ? kHip : kCpu;
}

GgStatus ggXlaPlan(const char *request, GgTensor *buffers, size_t count, const GgDevice *device,
                   size_t *workspaceBytes) {
  return boundary([&] {
    Result<Request> parsed = Request::parse(request);
    GG_TRY(parsed.status());
    for (const GgTensor &buffer : llvm::ArrayRef(buffers, count))
      GG_TRY(parsed->addBuffer(nullptr, {buffer.sizes, size_t(buffer.rank)}));
    Result<std::shared_ptr<const BoundCall>> call = parsed->plan(device);
    GG_TRY(call.status());
    for (size_t index = count; index < parsed->slots.size(); ++index)
      buffers[index] = (*call)->tensors[parsed->slots[index].place];
    *workspaceBytes = (*call)->sequence.workspaceBytes();
    return Status();
  });
}
