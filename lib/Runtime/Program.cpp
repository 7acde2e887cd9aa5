//===- Program.cpp - From a function's buffers to its launches ------------===//

#include "gg/Runtime/Program.h"

#include "gg/Runtime/Faults.h"

using namespace gg;
using View = Sequence::View;

namespace {

int64_t evaluate(const Size &size, const GgBuffer *buffers) {
  return size.of(size.isStatic() ? 1 : buffers[size.buffer].sizes[size.dim]);
}

View select(const View &tensor, const std::vector<int> &dims) {
  View view = {tensor.tensor, {nullptr, int64_t(dims.size()), {}, {}}};
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    view.buffer.sizes[dim] = dims[dim] < 0 ? 1 : tensor.buffer.sizes[dims[dim]];
    view.buffer.strides[dim] = dims[dim] < 0 ? 1 : tensor.buffer.strides[dims[dim]];
  }
  return view;
}

} // namespace

Program::Program(ProgramPlan plan, Kernels kernels)
    : plan(std::move(plan)), json(toJson(this->plan)), kernels(std::move(kernels)),
      signature(this->plan.interface) {}

Result<std::shared_ptr<const Program>> Program::load(std::string_view text, std::string_view code) {
  Result<ProgramPlan> plan = programFromJson(text);
  GG_TRY(plan.status());
  GG_TRY(checkPair(*plan, text, code));
  Kernels kernels;
  for (const LaunchPlan &kernel : plan->kernels) {
    Result<std::unique_ptr<Executable>> executable = loadExecutable(kernel, std::string(code));
    GG_TRY(executable.status());
    kernels.push_back(std::make_shared<CompiledKernel>(kernel, std::move(*executable)));
  }
  return std::make_shared<const Program>(std::move(*plan), std::move(kernels));
}

/// Buffers that are not yet known to be right choose some variant, whose checks then refuse them.
const VariantPlan &Program::choose(const GgBuffer *buffers, size_t count) const {
  if (buffers && !plan.rows.isStatic() && size_t(plan.rows.buffer) < count)
    for (const VariantPlan &variant : plan.variants)
      if (buffers[plan.rows.buffer].sizes[plan.rows.dim] <= variant.mostRows)
        return variant;
  return plan.variants.back();
}

Status Program::appendTo(Sequence &sequence, const std::vector<View> &given) const {
  std::vector<GgBuffer> buffers;
  buffers.reserve(given.size());
  for (const View &view : given)
    buffers.push_back(Sequence::withStandInAddress(view));
  const VariantPlan &variant = choose(buffers.data(), buffers.size());
  if (plan.isDirect())
    return sequence.add(kernels[variant.steps.front().kernel], given);

  GgBuffer checked[kMaxBuffers];
  GG_TRY(signature.check(buffers.data(), buffers.size(), checked));
  std::vector<View> tensors;
  tensors.reserve(given.size() + variant.temporaries.size());
  for (const View &view : given)
    tensors.push_back({view.tensor, checked[tensors.size()]});
  for (const TemporaryPlan &temporary : variant.temporaries) {
    GgBuffer shape = {nullptr, 0, {}, {}};
    for (const Size &size : temporary.shape)
      shape.sizes[shape.rank++] = evaluate(size, checked);
    Result<View> made =
        sequence.addTemporary(shape, elementBits(temporary.type), temporary.contiguousDim);
    GG_TRY(made.status());
    tensors.push_back(*made);
  }
  std::vector<View> views;
  for (const StepPlan &step : variant.steps) {
    views.clear();
    for (const ViewPlan &view : step.buffers)
      views.push_back(select(tensors[view.tensor], view.dims));
    if (Status status = sequence.add(kernels[step.kernel], views); status.failed())
      return {status.code, "in " + plan.kernels[step.kernel].entry + ", " + status.message};
  }
  return {};
}

Result<Sequence> Program::bind(const GgBuffer *buffers, size_t count, GgDevice device) const {
  GG_TRY(signature.checkCount(buffers, count));
  Sequence sequence(device);
  std::vector<View> views;
  views.reserve(count);
  for (size_t index = 0; index < count; ++index)
    views.push_back({sequence.addGiven(plan.interface.buffers[index].name), buffers[index]});
  GG_TRY(appendTo(sequence, views));
  sequence.placeTemporaries();
  return sequence;
}

Status Program::launch(const GgBuffer *buffers, size_t count, GgDevice device, void *stream) const {
  if (plan.isDirect()) {
    const CompiledKernel &kernel = *kernels[choose(buffers, count).steps.front().kernel];
    GG_TRY(kernel.checkDevice(device));
    GgBuffer checked[kMaxBuffers];
    GG_TRY(kernel.signature.check(buffers, count, checked));
    GG_TRY(takeFault({device, stream}));
    return kernel.queue(checked, device, stream);
  }
  Result<Sequence> sequence = bind(buffers, count, device);
  GG_TRY(sequence.status());
  void *addresses[kMaxBuffers];
  for (size_t index = 0; index < count; ++index)
    addresses[index] = buffers[index].data;
  return sequence->run(addresses, count, nullptr, 0, stream);
}

GgKernel::GgKernel(const LaunchPlan &plan, std::unique_ptr<Executable> executable)
    : program(std::make_shared<const Program>(
          ProgramPlan::of(plan),
          Program::Kernels{std::make_shared<CompiledKernel>(plan, std::move(executable))})) {}
