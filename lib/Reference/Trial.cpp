//===- Trial.cpp - A program on seeded operands, beside the reference -----===//

#include "Trial.h"

#include "Operands.h"
#include "gg/Runtime/Faults.h"

#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/Support/FormatVariadic.h"

#include <unistd.h>

using namespace gg;
using namespace gg::trial;
using llvm::formatv;

namespace {

/// The tensor that an op makes this one of by changing it; null if there is none.
mlir::Value findStart(mlir::Value tensor) {
  if (auto matmul = tensor.getDefiningOp<grouped_mm::MatmulOp>())
    return matmul.getAccumulate();
  if (auto scatter = tensor.getDefiningOp<grouped_mm::ScatterOp>())
    return scatter.getInto();
  auto op = tensor.getDefiningOp<mlir::DestinationStyleOpInterface>();
  return op ? op.getTiedOpOperand(llvm::cast<mlir::OpResult>(tensor))->get() : nullptr;
}

/// The reference may read what the program need not. It has no type if no Tensor can hold it.
BufferPlan planUnused(mlir::Type type) {
  BufferPlan plan;
  auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || tensor.getRank() > GG_MAX_RANK)
    return plan;
  llvm::raw_string_ostream(plan.type) << tensor.getElementType();
  plan.contiguousDim = std::max(int(tensor.getRank()) - 1, 0);
  return elementBits(plan.type) > 0 ? plan : BufferPlan();
}

Result<Buffers> allocate(mlir::Block &body, const Shapes &shapes, const LaunchPlan &plan) {
  Buffers buffers;
  llvm::SmallVector<mlir::Value> values(body.getArguments());
  for (const mlir::Value result : body.back().getOperands()) {
    mlir::Value start = result;
    while (const mlir::Value earlier = findStart(start))
      start = earlier;
    const size_t place = llvm::find(body.getArguments(), start) - body.args_begin();
    const bool inPlace = start != result && place < body.getNumArguments() &&
                         place < plan.buffers.size() &&
                         !llvm::is_contained(buffers.places, place) &&
                         plan.buffers[place].access == BufferPlan::Access::ReadWrite;
    buffers.places.push_back(inPlace ? place : values.size());
    if (!inPlace)
      values.push_back(result);
  }
  if (plan.buffers.size() != values.size())
    return Status{GG_INTERNAL, formatv("the plan has {0} buffers, and the function {1}",
                                       plan.buffers.size(), values.size())};
  double bytes = 0;
  for (auto [buffer, value] : llvm::zip(plan.buffers, values)) {
    const BufferPlan laidOut = buffer.unused() ? planUnused(value.getType()) : buffer;
    Position shape = laidOut.type.empty() ? Position() : shapes.lookup(value);
    // A scalar is passed as a vector of one.
    if (shape.empty())
      shape.assign(laidOut.shape.size(), 1);
    // The check keeps a second copy of what is written in place.
    bytes += buffers.tensors.emplace_back(laidOut, shape).neededBytes() *
             (buffer.access == BufferPlan::Access::ReadWrite ? 2 : 1);
  }
  if (const double memory = double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGESIZE));
      bytes > memory)
    return invalidArgument(formatv("the operands need {0:f1} GB, and the host has {1:f1} GB",
                                   bytes / 1e9, memory / 1e9));
  for (Tensor &tensor : buffers.tensors)
    tensor.allocate();
  return buffers;
}

} // namespace

Trial::~Trial() {
  for (void *memory : allocations)
    (void)gpu->releaseOn(stream, memory);
  if (!allocations.empty())
    (void)gpu->waitFor(stream);
}

Status Trial::prepare(mlir::Block &function, const Choices &choices) {
  const LaunchPlan &plan = program.plan.interface;
  body = &function;
  Result<Shapes> chosen = chooseShapes(function, choices);
  GG_TRY(chosen.status());
  shapes = std::move(*chosen);
  Result<Buffers> allocated = allocate(function, shapes, plan);
  GG_TRY(allocated.status());
  host = std::move(*allocated);
  const auto arguments = llvm::MutableArrayRef(host.tensors).take_front(body->getNumArguments());
  GG_TRY(fillArguments(function, shapes, choices, arguments));
  std::vector<const Tensor *> before;
  for (auto [tensor, buffer] : llvm::zip(arguments, plan.buffers))
    before.push_back(buffer.access == BufferPlan::Access::Read ? &tensor
                                                               : &originals.emplace_back(tensor));
  interpreted.emplace(shapes, before);
  return {};
}

Status Trial::copyToDevice(void *&data, size_t bytes) {
  if (!gpu || bytes == 0)
    return {};
  Result<void *> memory = gpu->allocateOn(stream, bytes);
  GG_TRY(memory.status());
  allocations.push_back(*memory);
  return gpu->copyOn(stream, *memory, std::exchange(data, *memory), bytes);
}

Status Trial::upload() {
  for (auto [tensor, plan] : llvm::zip(host.tensors, program.plan.interface.buffers)) {
    GgBuffer &buffer = buffers.emplace_back(tensor.view());
    GG_TRY(copyToDevice(buffer.data, tensor.bytes()));
    addresses.push_back(buffer.data);
    if (!plan.separate)
      continue;
    std::vector<char *> &table = tables.emplace_back();
    for (int64_t group = 0; group < buffer.sizes[0]; ++group)
      table.push_back(static_cast<char *>(buffer.data) +
                      tensor.offset({group, 0, 0}) * tensor.elementBits() / 8);
    buffer.data = static_cast<void *>(table.data());
    buffer.strides[0] = 0;
    GG_TRY(copyToDevice(buffer.data, table.size() * sizeof(char *)));
  }
  return gpu ? gpu->waitFor(stream) : Status();
}

Status Trial::launch(int times) {
  for (int launches = 0; launches < times; ++launches)
    GG_TRY(program.launch(buffers.data(), buffers.size(), device, stream));
  GG_TRY(gpu ? gpu->waitFor(stream) : Status());
  return takeFault({device, stream});
}

Status Trial::download() {
  if (!gpu)
    return {};
  for (const size_t place : host.places)
    if (Tensor &tensor = host.tensors[place]; tensor.bytes() > 0)
      GG_TRY(gpu->copyOn(stream, tensor.view().data, addresses[place], tensor.bytes()));
  return gpu->waitFor(stream);
}

Result<Comparison> Trial::compare(double mostWork) {
  std::vector<const Tensor *> found;
  found.reserve(host.places.size());
  for (const size_t place : host.places)
    found.push_back(&host.tensors[place]);
  Comparison comparison = trial::compare(reference(), body->back().getOperands(), found, mostWork);
  GG_TRY(reference().status());
  return comparison;
}
