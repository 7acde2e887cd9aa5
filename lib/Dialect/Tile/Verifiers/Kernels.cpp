//===- Kernels.cpp - What makes a kernel and its structure valid ----------===//

#include "Checks.h"
#include "gg/Runtime/LaunchPlan.h"
#include "gg/Target/Registers.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// A worker's stack stands in for shared memory.
constexpr int kCpuScratchBytes = 1 << 24;

LogicalResult verifyBuffer(KernelOp kernel, BlockArgument buffer, Type given) {
  auto refuse = [&] { return kernel.emitOpError() << "buffer " << buffer.getArgNumber() << " "; };
  auto type = dyn_cast<MemRefType>(buffer.getType());
  auto space = type ? dyn_cast_or_null<GlobalAttr>(type.getMemorySpace()) : GlobalAttr();
  if (!space || !within(type.getRank(), 1, 4) || !type.getElementType().isIntOrFloat())
    return refuse() << "must be a memref of numbers in #tile.global, of rank 1 to 4";
  auto laidOut = [&](bool columnMajor) {
    return type == getBufferType(type.getShape(), type.getElementType(), columnMajor,
                                 space.getAlign(), space.getSeparate());
  };
  if (!laidOut(false) && !laidOut(true))
    return refuse() << "needs a stride of 1 along one of its last two dimensions, and dynamic ones "
                       "along the others";
  if (getAlignedLength(buffer) == 0 || (space.getSeparate() && type.getRank() != 3))
    return refuse() << "must be aligned to an element, and have rank 3 if it is separate";
  if (type.getRank() != int64_t(kernel.describe(buffer).getSymbols().size()))
    return refuse() << "needs one symbol for each dimension";
  const auto tensor = cast<RankedTensorType>(given);
  if (tensor.getElementType() != type.getElementType() ||
      failed(verifyCompatibleShape(tensor.getShape(), type.getShape())))
    return refuse() << "is " << type << ", which cannot hold " << tensor;
  return success();
}

/// Lowerings find a buffer's or a ring's place from the op that makes it.
bool hasKnownOrigin(Value value) {
  Operation *maker = value.getDefiningOp();
  if (isa<BaseMemRefType>(value.getType()))
    return maker ? isa<TableOp, ScaledOp, IndexedOp, AbuttedOp, memref::SubViewOp>(maker)
                 : isa<KernelOp>(value.getParentBlock()->getParentOp());
  return !isa<SharedType, RingType, FetchedType>(value.getType()) ||
         isa_and_present<SharedOp, RingOp, FetchOp>(maker);
}

LogicalResult verifyTile(Operation *op, KernelOp kernel, RankedTensorType tile) {
  // Pairs of columns make a tile twice as wide as its sums.
  const int longest = kernel.getTarget().backend == Backend::CPU ? kLongestCpuSide : 256;
  if (tile.getRank() != 2 || !within(tile.getDimSize(0), 1, longest) ||
      !within(tile.getDimSize(1), 1, int64_t(2) * longest))
    return op->emitOpError() << "has " << tile << ", but a tile is 1 to " << longest << " by 1 to "
                             << 2 * longest;
  if (tile.getEncoding() && (kernel.getConfig() || !isa<SumsAttr, RunsAttr>(tile.getEncoding())))
    return op->emitOpError("has a tile with an encoding; only a kernel without a config takes "
                           "those, #tile.sums and #tile.runs");
  const TeamLayout *layout = getTeamLayout(tile);
  if (!layout)
    return success();
  if (failed(verifyInstruction(op, *layout->instruction)))
    return failure();
  auto fits = [&](int axis) {
    const int64_t size = tile.getDimSize(axis);
    const bool skips = layout->instruction->isAsynchronous() && axis == layout->rowAxis();
    return size <= layout->tile[axis] &&
           size % (layout->span(axis) / (skips ? layout->teams[axis] : 1)) == 0;
  };
  auto role = op->getParentOfType<RoleOp>();
  return require(
      op, {{fits(0) && fits(1), "has a tile that is no leading part of its layout's"},
           {layout->multiplyingThreads() == countThreads(op) && (!role || role.getFirst() == 0),
            "has a layout for other threads than those that run it"}});
}

/// The body of a `tile.for_tiles` or a `tile.work`, whose tiles' width lies along `wide`.
LogicalResult verifyTileBody(Operation *op, int wide) {
  auto types = op->getRegion(0).getArgumentTypes();
  if (types.size() != TileArguments::kCount || !llvm::all_of(types, llvm::IsaPred<IndexType>))
    return op->emitOpError() << "needs a body with " << TileArguments::kCount << " index arguments";
  if (!kernelOf(op).getConfig() || op->getParentOfType<ForTilesOp>() ||
      op->getParentOfType<WorkOp>() || op->getParentOfType<RolesOp>())
    return op->emitOpError("must stand in a kernel with a config, and in no other tile or role");
  if (const Broken broken = findBrokenRule(kernelOf(op).getChoices(), wide))
    return op->emitOpError() << "does not fit its kernel's config: " << *broken;
  return success();
}

bool isList(Value buffer) { return isKernelBuffer(buffer) || buffer.getDefiningOp<TableOp>(); }

} // namespace

LogicalResult gg::tile::require(Operation *op, ArrayRef<Requirement> requirements) {
  const Broken broken = findBroken(requirements);
  return broken ? op->emitOpError(*broken) : success();
}

LogicalResult gg::tile::verifyInstruction(Operation *op, const MatrixInstruction &instruction) {
  const Target &target = kernelOf(op).getTarget();
  if (!llvm::is_contained(target.instructions, &instruction))
    return op->emitOpError() << "needs " << instruction.name << ", which " << target.name
                             << " lacks";
  return success();
}

LogicalResult gg::tile::verifyInKernel(Operation *op) {
  const KernelOp kernel = kernelOf(op);
  if (!kernel)
    return op->emitOpError("must stand in a kernel");
  if (!llvm::all_of(op->getOperands(), hasKnownOrigin))
    return op->emitOpError("must take buffers and rings straight from what makes them");
  for (const TypeRange types : {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (const Type type : types)
      if (auto tile = dyn_cast<RankedTensorType>(type);
          tile && failed(verifyTile(op, kernel, tile)))
        return failure();
  return success();
}

LogicalResult KernelOp::verify() {
  const size_t count = getInputs().size() + getNumResults();
  if (getBody()->getNumArguments() != count || getBuffers().size() != count)
    return emitOpError("needs one buffer for each input, and one for each result");
  if (getConfig().has_value() == getLaunch().has_value())
    return emitOpError("needs a config or a launch, but not both");
  for (const BlockArgument buffer : getBody()->getArguments()) {
    const size_t index = buffer.getArgNumber(), inputs = getInputs().size();
    const Value tensor = index < inputs ? Value(getInputs()[index]) : getResult(index - inputs);
    if (failed(verifyBuffer(*this, buffer, tensor.getType())))
      return failure();
  }
  const Target &target = getTarget();
  const int room = target.backend == Backend::CPU ? kCpuScratchBytes : target.blockSharedBytes;
  return require(
      *this,
      {{!kernelOf(*this), "cannot stand in a kernel"},
       {getInto().size() <= getNumResults() &&
            llvm::equal(getInto().getTypes(), getResults().take_front(getInto().size()).getTypes()),
        "needs a result of the same type for each tensor that it writes into"},
       {getRule().has_value() == getRagged().has_value(), "needs both a rule and its symbol"},
       {within(getMultiple(), 1, kMaxOffsetsMultiple), "needs a multiple from 1 to 128"},
       {!getSharedBytes() || getLaunch(), "cannot have shared_bytes while it has a config"},
       {within(getSharedBytes().value_or(0), 0, room), "needs more shared memory than there is"}});
}

LogicalResult TableOp::verify() {
  const auto size = int64_t(getValues().size());
  return require(*this, {{getType() == MemRefType::get(size, getType().getElementType()),
                          "must give a plain memref as long as its values"}});
}

LogicalResult CheckOp::verify() {
  return require(
      *this, {{isList(getValues()), "must check a buffer of its kernel, or a table"},
              {within(getMultiple(), 1, kMaxOffsetsMultiple), "needs a multiple from 1 to 128"}});
}

LogicalResult ForTilesOp::verify() {
  if (failed(verifyTileBody(*this, getTokenAxis().value_or(1))))
    return failure();
  const Config &config = kernelOf(*this).getChoices();
  const bool offsets = getDivider() && !getCounts();
  return require(
      *this,
      {{getRagged() != Axis::K || offsets, "needs offsets to split K"},
       {!getDivider() || (getRagged() && isList(getDivider())),
        "needs an axis for its divider, which is a buffer of its kernel or a table"},
       {!getCounts() || (getDivider() && getRagged() == Axis::M), "has counts only along M"},
       {!getStep() || (getTokenAxis() && int(*getStep()) == config.widthStep),
        "has a step only along M or N, which is its config's width_step"},
       {getCut() == Cut::Fixed || (getStep() && offsets), "needs offsets and a step for this cut"},
       {config.rounds == 1 || getDivider(), "can be dealt in rounds only if its groups differ"}});
}

LogicalResult WorkOp::verify() {
  if (getTile().size() != TileArguments::kCount || getPaired() == Axis::K)
    return emitOpError("needs one operand for each argument of its body, and to pair M or N");
  return verifyTileBody(*this, 1 - int(getPaired()));
}

LogicalResult RolesOp::verifyRegions() {
  KernelOp kernel = kernelOf(*this);
  const Target &target = kernel.getTarget();
  if (!target.warpRoles)
    return emitOpError() << "needs warps that take roles, which " << target.name << " lacks";
  int64_t next = 0, registers = 0;
  std::optional<uint32_t> last;
  for (Operation &op : *getBody()) {
    auto role = dyn_cast<RoleOp>(op);
    if (!role || role.getFirst() != next || role.getEnd() <= role.getFirst())
      return op.emitOpError("must be a role whose warps follow those of the one before it");
    const std::optional<uint32_t> own = role.getRegisters();
    if (next > 0 && own != last && (!own || !last || next % kTradingWarps != 0))
      return role.emitOpError("must have as many registers as the others of its four warps");
    if (own && !isRegisterShare(*own))
      return role.emitOpError("needs a multiple of 8 registers, from 24 to 256");
    registers += int64_t(own.value_or(0)) * role.countWarps() * target.warpLanes;
    next = role.getEnd();
    last = own;
  }
  const LaunchAttr launch = kernel.describeLaunch();
  return require(*this, {{next == launch.getWarps(), "must give every warp of the block a role"},
                         {registers * launch.getBlocks() <= target.registers,
                          "gives out more registers than there are"},
                         {llvm::hasSingleElement(kernel.getOps<RolesOp>()),
                          "must be the only one of its kernel"}});
}
