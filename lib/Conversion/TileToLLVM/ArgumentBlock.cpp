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
        "to become a kernel, a matmul or a row op must stand directly in a function of one block");
  for (Operation &op : function.front().without_terminator())
    if (&op != kernel && !op.hasTrait<OpTrait::ConstantLike>())
      return op.emitError("a function that becomes a kernel holds one matmul with the ops that "
                          "fuse into it, or one row op, and nothing but constants beside them");
  Operation *terminator = function.front().getTerminator();
  if (terminator->getNumOperands() != kernel.getNumResults() ||
      !std::is_permutation(terminator->operand_begin(), terminator->operand_end(),
                           kernel.getResults().begin()))
    return terminator->emitError(
        "a function that becomes a kernel must return each final result once, and nothing else");
  const size_t fresh = kernel.getNumResults() - kernel.getInto().size();
  if (function.getNumArguments() + std::max<size_t>(fresh, 1) > kMaxBuffers)
    return function.emitError() << "a function that becomes a kernel takes at most "
                                << kMaxBuffers - 1 << " arguments, and has at most " << kMaxBuffers
                                << " arguments and results together";
  return success();
}

/// The results that are not written in place, in the order in which the function returns them.
SmallVector<Value> findFreshResults(KernelOp kernel) {
  return llvm::filter_to_vector(
      kernel->getBlock()->getTerminator()->getOperands(), [&](Value result) {
        return cast<OpResult>(result).getResultNumber() >= kernel.getInto().size();
      });
}

/// A plan can state only one shape for a buffer, so two roles must ask the same of it.
bool canShare(const BufferPlan &one, const BufferPlan &other) {
  auto same = [](const Extent &a, const Extent &b) {
    return a.symbol == b.symbol && a.block == b.block;
  };
  return other.access == BufferPlan::Access::Read && one.access == other.access &&
         one.contiguousDim == other.contiguousDim && one.alignment == other.alignment &&
         llvm::equal(one.shape, other.shape, same);
}

BufferPlan planBuffer(KernelOp kernel, Value buffer) {
  const auto type = cast<MemRefType>(buffer.getType());
  const BufferAttr description = kernel.describe(buffer);
  BufferPlan plan;
  plan.name = description.getName();
  llvm::raw_string_ostream(plan.type) << type.getElementType();
  for (auto [size, symbol] : llvm::zip(type.getShape(), description.getSymbols()))
    plan.shape.push_back({ShapedType::isDynamic(size) ? -1 : size, std::string(1, symbol)});
  for (auto [extent, block] : llvm::zip(plan.shape, description.getBlocks()))
    extent.block = block;
  plan.contiguousDim = type.getRank() < 2 ? 0 : int(type.getRank()) - 2 + getContiguousDim(type);
  plan.separate = hasSeparateGroups(buffer);
  plan.alignment = getAlignment(buffer);
  return plan;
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
  const SmallVector<Value> fresh = findFreshResults(kernel);
  buffers.assign(arguments + fresh.size(), unused);

  for (const BlockArgument buffer : kernel.getBody()->getArguments()) {
    BufferPlan plan = planBuffer(kernel, buffer);
    const unsigned index = buffer.getArgNumber(), inputs = kernel.getInputs().size();
    size_t position = 0;
    if (index < kernel->getNumOperands()) {
      auto argument = dyn_cast<BlockArgument>(kernel->getOperand(index));
      if (!argument)
        return kernel.emitError()
               << plan.name
               << " must be an argument of the function; only offsets and counts can be constants";
      position = argument.getArgNumber();
      plan.access = index < inputs ? BufferPlan::Access::Read : BufferPlan::Access::ReadWrite;
    } else {
      position = arguments + (llvm::find(fresh, kernel.getResult(index - inputs)) - fresh.begin());
      plan.access = BufferPlan::Access::Write;
    }
    if (kernel.getRule() && (plan.name == "offsets" || plan.name == "counts"))
      block.plan.offsets = {int(position), OffsetsPlan::Rule(*kernel.getRule()),
                            kernel.getRagged().value_or("").str(), kernel.getMultiple()};
    if (buffers[position].unused())
      buffers[position] = std::move(plan);
    else if (!canShare(buffers[position], plan))
      return kernel.emitError() << "one argument is both " << buffers[position].name << " and "
                                << plan.name << "; declare two, and pass the same tensor for both";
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
