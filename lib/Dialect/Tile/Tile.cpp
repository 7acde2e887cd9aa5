//===- Tile.cpp - The tile dialect ----------------------------------------===//

#include "gg/Dialect/Tile/Tile.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace gg::tile;

int gg::tile::getContiguousDim(Type buffer) {
  return cast<MemRefType>(buffer).getStridesAndOffset().first.back() == 1 ? 1 : 0;
}

MemRefType gg::tile::getBufferType(ArrayRef<int64_t> shape, Type element, bool columnMajor,
                                   int align, bool separate) {
  const auto space = GlobalAttr::get(element.getContext(), align, separate);
  if (shape.size() == 1)
    return MemRefType::get(shape, element, MemRefLayoutAttrInterface(), space);
  SmallVector<int64_t> strides(shape.size(), ShapedType::kDynamic);
  strides[shape.size() - (columnMajor ? 2 : 1)] = 1;
  return MemRefType::get(shape, element, StridedLayoutAttr::get(element.getContext(), 0, strides),
                         space);
}

static GlobalAttr spaceOf(Value buffer) {
  return cast<GlobalAttr>(cast<MemRefType>(buffer.getType()).getMemorySpace());
}

int gg::tile::getAlignment(Value buffer) { return spaceOf(buffer).getAlign(); }
bool gg::tile::hasSeparateGroups(Value buffer) { return spaceOf(buffer).getSeparate(); }

int gg::tile::getAlignedLength(Value buffer) {
  return getAlignment(buffer) * 8 /
         int(cast<MemRefType>(buffer.getType()).getElementTypeBitWidth());
}

const gg::SharedBuffer &gg::tile::getSharedBuffer(Value shared) {
  return cast<SharedType>(shared.getType()).getBuffer();
}

const gg::TeamLayout *gg::tile::getTeamLayout(Type tile) {
  auto sums = dyn_cast_or_null<SumsAttr>(cast<RankedTensorType>(tile).getEncoding());
  return sums ? &sums.getValue() : nullptr;
}

int gg::tile::countThreads(Operation *op) {
  auto kernel = op->getParentOfType<KernelOp>();
  auto role = op->getParentOfType<RoleOp>();
  return (role ? role.countWarps() : kernel.describeLaunch().getWarps()) *
         kernel.getTarget().warpLanes;
}

int Window::contiguous() const { return getContiguousDim(buffer.getType()); }

/// A buffer, or a `tile.indexed` view of one.
static Value withoutScales(Value buffer) {
  auto view = buffer.getDefiningOp<ScaledOp>();
  return view ? view.getData() : buffer;
}

TypedValue<MemRefType> Window::stored() const {
  const Value data = withoutScales(buffer);
  auto view = data.getDefiningOp<IndexedOp>();
  return view ? view.getMatrix() : cast<TypedValue<MemRefType>>(data);
}

Value Window::rows() const {
  auto view = withoutScales(buffer).getDefiningOp<IndexedOp>();
  return view ? view.getRows() : Value();
}

bool Window::endsAtEdge(int dim) const {
  // Dimensions that share a symbol are equal, so any buffer's dimension will do.
  return limit[dim].getDefiningOp<memref::DimOp>() ||
         getConstantIntValue(limit[dim]) == buffer.getType().getShape().take_back(2)[dim];
}

int Window::alignedLength() const { return getAlignedLength(stored()); }

int Window::vectorLength() const { return std::gcd(alignedLength(), multiple); }

static void nameTileArguments(Region &region, OpAsmSetValueNameFn setName) {
  const StringRef names[] = {"group", "m", "n", "k", "end", "width"};
  for (auto [argument, name] : llvm::zip(region.getArguments(), names))
    setName(argument, name);
}

const gg::Target &KernelOp::getTarget() {
  return getConfig() ? *getChoices().target : *findTarget(getLaunchAttr().getTarget());
}

LaunchAttr KernelOp::describeLaunch() {
  return getConfig() ? LaunchAttr::of(getContext(), getChoices()) : getLaunchAttr();
}

void KernelOp::dropConfig() {
  setLaunchAttr(describeLaunch());
  removeConfigAttr();
}

BufferAttr KernelOp::describe(Value buffer) {
  return cast<BufferAttr>(getBuffers()[cast<BlockArgument>(buffer).getArgNumber()]);
}

void KernelOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  for (auto [argument, buffer] :
       llvm::zip(region.getArguments(), getBuffers().getAsRange<BufferAttr>()))
    setName(argument, buffer.getName());
}

std::optional<int> ForTilesOp::getTokenAxis() {
  if (!getRagged() || getRagged() == Axis::K)
    return std::nullopt;
  return int(*getRagged());
}

void ForTilesOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  nameTileArguments(region, setName);
}

void WorkOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  nameTileArguments(region, setName);
}

bool SharedDotOp::unpacks() {
  return getSharedBuffer(getLhs()).element != getSharedBuffer(getRhs()).element;
}

bool SharedDotOp::scalesSums(int operand) {
  const bool packed = getSharedBuffer((*this)->getOperand(operand)).bits() <
                      getSharedBuffer((*this)->getOperand(1 - operand)).bits();
  return getScales(operand) && getSharedBuffer(getScales(operand)).element.isF32() &&
         !(packed && (getByK() || getScaleValues()));
}

bool SharedDotOp::folds() {
  return llvm::any_of(ArrayRef{0, 1}, [&](int operand) {
    return getScales(operand) &&
           getSharedBuffer(getScales(operand)).has(SharedBuffer::Plane::Passes);
  });
}

const gg::TeamLayout *SharedDotOp::getLayout() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  return kernel.getConfig() ? &kernel.getChoices() : getTeamLayout(getType());
}

bool SharedDotOp::promotes() {
  return folds() ||
         (!unpacks() && getSharedBuffer(getLhs()).bits() == 8 &&
          !getLayout()->instruction->usesTensorMemory()) ||
         scalesSums(0) || scalesSums(1);
}
