//===- ArgumentBlock.cpp - A kernel's one parameter -----------------------===//

#include "ArgumentBlock.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;
using Kind = ArgumentPlan::Kind;

namespace {

LogicalResult verifyFunction(KernelOp kernel) {
  auto function = dyn_cast<func::FuncOp>(kernel->getParentOp());
  if (!function || !function.getBody().hasOneBlock())
    return kernel.emitError(
        "to become a kernel, a matmul must stand directly in a function of one block");
  for (Operation &op : function.front().without_terminator())
    if (&op != kernel && !op.hasTrait<OpTrait::ConstantLike>())
      return op.emitError(
          "a function that becomes a kernel holds one matmul and nothing but constants beside it");
  Operation *terminator = function.front().getTerminator();
  if (terminator->getNumOperands() != 1 || terminator->getOperand(0) != kernel.getResult(0))
    return terminator->emitError(
        "a function that becomes a kernel must return its matmul's result alone");
  if (function.getNumArguments() >= kMaxBuffers)
    return function.emitError() << "a function that becomes a kernel takes at most "
                                << kMaxBuffers - 1 << " arguments";
  return success();
}

BufferPlan describeBuffer(KernelOp kernel, Value buffer) {
  const auto type = cast<MemRefType>(buffer.getType());
  const BufferAttr description = kernel.describe(buffer);
  BufferPlan plan;
  plan.name = description.getName();
  llvm::raw_string_ostream(plan.type) << type.getElementType();
  for (auto [size, symbol] : llvm::zip(type.getShape(), description.getSymbols()))
    plan.shape.push_back({ShapedType::isDynamic(size) ? -1 : size, std::string(1, symbol)});
  plan.contiguousDim = int(type.getRank()) - 2 + getContiguousDim(type);
  plan.alignment = int(description.getAlign());
  return plan;
}

int bytesOf(Kind kind) {
  constexpr int kTensorMapBytes = 128;
  return kind == Kind::TensorMap                      ? kTensorMapBytes
         : kind == Kind::Size || kind == Kind::Blocks ? 4
                                                      : 8;
}

auto identify(const ArgumentPlan &field) {
  return std::tie(field.kind, field.buffer, field.dim, field.boxColumns, field.boxRows,
                  field.ragged);
}

} // namespace

FailureOr<ArgumentBlock> ArgumentBlock::create(KernelOp kernel) {
  if (failed(verifyFunction(kernel)))
    return failure();
  ArgumentBlock block;
  std::vector<BufferPlan> &buffers = block.plan.buffers;
  BufferPlan unused;
  unused.name = "unused";
  const unsigned arguments = kernel->getBlock()->getNumArguments();
  buffers.assign(arguments + (kernel.getInto().empty() ? 1 : 0), unused);

  for (const BlockArgument buffer : kernel.getBody()->getArguments()) {
    BufferPlan plan = describeBuffer(kernel, buffer);
    unsigned position = arguments;
    if (buffer.getArgNumber() < kernel->getNumOperands()) {
      auto argument = dyn_cast<BlockArgument>(kernel->getOperand(buffer.getArgNumber()));
      if (!argument)
        return kernel.emitError()
               << plan.name
               << " must be an argument of the function; only offsets and counts can be constants";
      position = argument.getArgNumber();
    }
    if (buffers[position].name != unused.name)
      return kernel.emitError() << "one argument is both " << buffers[position].name << " and "
                                << plan.name << "; declare two, and pass the same tensor for both";
    if (buffer == kernel.getBody()->getArguments().back())
      plan.access =
          !kernel.getInto().empty() ? BufferPlan::Access::ReadWrite : BufferPlan::Access::Write;
    if (kernel.getRule() && (plan.name == "offsets" || plan.name == "counts"))
      block.plan.offsets = {int(position), OffsetsPlan::Rule(*kernel.getRule()),
                            kernel.getRagged().value_or("").str()};
    buffers[position] = std::move(plan);
    block.positions[buffer] = int(position);
  }
  return block;
}

Value ArgumentBlock::addressOf(Emitter &e, ArgumentPlan field, Value buffer) {
  if (buffer)
    field.buffer = positions.at(buffer);
  auto found = llvm::find_if(plan.arguments, [&](const ArgumentPlan &other) {
    return identify(other) == identify(field);
  });
  if (found == plan.arguments.end()) {
    field.offset = int(llvm::alignTo(plan.argumentBytes, bytesOf(field.kind)));
    plan.argumentBytes = field.offset + bytesOf(field.kind);
    found = plan.arguments.insert(found, field);
  }
  return e.make<LLVM::GEPOp>(pointer.getType(), e.getI8Type(), pointer,
                             ArrayRef<LLVM::GEPArg>{found->offset}, LLVM::GEPNoWrapFlags::inbounds);
}

Value ArgumentBlock::read(Emitter &e, Type type, Kind kind, Value buffer, int dim) {
  ArgumentPlan field;
  field.kind = kind;
  field.dim = dim;
  auto load = e.make<LLVM::LoadOp>(type, addressOf(e, field, buffer), bytesOf(kind));
  load.setInvariant(true);
  return load;
}
