//===- Calls.cpp - Planning the typed calls -------------------------------===//

#include "gg/Calls/Calls.h"

#include "Boundary.h"
#include "Options.h"

using namespace gg;

template <typename Options>
static GgStatus plan(CallKind kind, const GgTensor *tensors, size_t count, const Options *given,
                     GgDevice device, GgOperation **operation) {
  return makingBoundary(operation, [&]() -> Result<std::unique_ptr<GgOperation>> {
    Result<Options> options = readOptions(given);
    GG_TRY(options.status());
    Result<std::shared_ptr<const BoundCall>> call =
        planCall({kind, {tensors, tensors ? count : 0}, &*options, device});
    GG_TRY(call.status());
    return std::make_unique<GgOperation>(GgOperation{*call});
  });
}

const GgFormatInfo *ggFormat(size_t index) {
  return index < allFormats().size() ? &allFormats()[index] : nullptr;
}

GgStatus ggPlanProduct(const GgTensor *tensors, size_t count, const GgProductOptions *options,
                       GgDevice device, GgOperation **operation) {
  return plan(CallKind::Product, tensors, count, options, device, operation);
}

GgStatus ggPlanQuantize(const GgTensor *tensors, size_t count, const GgQuantizeOptions *options,
                        GgDevice device, GgOperation **operation) {
  return plan(CallKind::Quantize, tensors, count, options, device, operation);
}

GgStatus ggPlanMoe(const GgTensor *tensors, size_t count, const GgMoeOptions *options,
                   GgDevice device, GgOperation **operation) {
  return plan(CallKind::Moe, tensors, count, options, device, operation);
}

GgStatus ggPlanMoeBackward(const GgTensor *tensors, size_t count, const GgMoeOptions *options,
                           GgDevice device, GgOperation **operation) {
  return plan(CallKind::MoeBackward, tensors, count, options, device, operation);
}

GgStatus ggPlanRoute(const GgTensor *tensors, size_t count, const GgRowOptions *options,
                     GgDevice device, GgOperation **operation) {
  return plan(CallKind::Route, tensors, count, options, device, operation);
}

GgStatus ggPlanCombine(const GgTensor *tensors, size_t count, const GgRowOptions *options,
                       GgDevice device, GgOperation **operation) {
  return plan(CallKind::Combine, tensors, count, options, device, operation);
}
