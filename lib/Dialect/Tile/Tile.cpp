//===- Tile.cpp - The tile dialect ----------------------------------------===//

#include "gg/Dialect/Tile/Tile.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace gg::tile;

int gg::tile::getContiguousDim(Type buffer) {
  return cast<MemRefType>(buffer).getStridesAndOffset().first.back() == 1 ? 1 : 0;
}

MemRefType gg::tile::getBufferType(ArrayRef<int64_t> shape, Type element, bool columnMajor) {
  if (shape.size() == 1)
    return MemRefType::get(shape, element);
  SmallVector<int64_t> strides(shape.size(), ShapedType::kDynamic);
  strides[shape.size() - (columnMajor ? 2 : 1)] = 1;
  return MemRefType::get(shape, element, StridedLayoutAttr::get(element.getContext(), 0, strides));
}

int Window::contiguous() const { return getContiguousDim(buffer.getType()); }

TypedValue<MemRefType> Window::stored() const {
  Operation *view = buffer.getDefiningOp();
  return view ? cast<TypedValue<MemRefType>>(view->getOperand(0)) : buffer;
}

bool Window::endsAtEdge(int dim) const {
  // Dimensions that share a symbol are equal, so any buffer's dimension will do.
  return limit[dim].getDefiningOp<memref::DimOp>() ||
         getConstantIntValue(limit[dim]) == buffer.getType().getShape().take_back(2)[dim];
}

int Window::alignedLength() const {
  auto kernel = cast<KernelOp>(stored().getParentBlock()->getParentOp());
  return int(kernel.describe(stored()).getAlign()) * 8 / bits();
}

int Window::vectorLength() const { return std::gcd(alignedLength(), multiple); }

namespace {

LogicalResult verifyWindow(Operation *op, const Window &window) {
  auto kernel = op->getParentOfType<KernelOp>();
  Operation *view = window.buffer.getDefiningOp();
  if (!kernel || (view && !isa<ScaledOp, IndexedOp>(view)) ||
      !llvm::is_contained(kernel.getBody()->getArguments(), window.stored()))
    return op->emitOpError("must address a buffer of its kernel");
  const int64_t rank = window.buffer.getType().getRank();
  if (rank < 2 || int64_t(window.indices.size()) != rank)
    return op->emitOpError("needs a matrix, and one index for each dimension");
  if (window.multiple < 1)
    return op->emitOpError("needs a positive multiple");
  return success();
}

LogicalResult verifyTileArguments(Operation *op) {
  auto types = op->getRegion(0).getArgumentTypes();
  if (types.size() != TileArguments::kCount || !llvm::all_of(types, llvm::IsaPred<IndexType>))
    return op->emitOpError() << "needs a body with " << TileArguments::kCount << " index arguments";
  return success();
}

void nameTileArguments(Region &region, OpAsmSetValueNameFn setName) {
  const StringRef names[] = {"group", "m", "n", "k", "end", "width"};
  for (auto [argument, name] : llvm::zip(region.getArguments(), names))
    setName(argument, name);
}

} // namespace

gg::Config KernelOp::getChoices() { return *Config::parse(getConfig(), getLoc()); }

BufferAttr KernelOp::describe(Value buffer) {
  return cast<BufferAttr>(getBuffers()[cast<BlockArgument>(buffer).getArgNumber()]);
}

void KernelOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  for (auto [argument, buffer] :
       llvm::zip(region.getArguments(), getBuffers().getAsRange<BufferAttr>()))
    setName(argument, buffer.getName());
}

LogicalResult KernelOp::verify() {
  const size_t count = getInputs().size() + getNumResults();
  if (getBody()->getNumArguments() != count || getBuffers().size() != count)
    return emitOpError("needs one buffer for each input, and one for each result");
  for (BlockArgument buffer : getBody()->getArguments()) {
    auto type = dyn_cast<MemRefType>(buffer.getType());
    if (!type || !type.isStrided() ||
        type.getRank() != int64_t(describe(buffer).getSymbols().size()))
      return emitOpError("needs strided buffers with one symbol for each dimension");
  }
  return Config::parse(getConfig(), getLoc());
}

std::optional<int> ForTilesOp::getTokenAxis() {
  if (!getRagged() || getRagged() == Axis::K)
    return std::nullopt;
  return int(*getRagged());
}

void ForTilesOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  nameTileArguments(region, setName);
}

LogicalResult ForTilesOp::verify() {
  if (!(*this)->getParentOfType<KernelOp>())
    return emitOpError("must stand in a kernel");
  if (getRagged() == Axis::K && !getDivider())
    return emitOpError("needs offsets to split K");
  return verifyTileArguments(*this);
}

void WorkOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  nameTileArguments(region, setName);
}

LogicalResult WorkOp::verify() {
  if (getTile().size() != TileArguments::kCount)
    return emitOpError("needs one operand for each argument of its body");
  return verifyTileArguments(*this);
}

LogicalResult DotOp::verify() {
  ArrayRef<int64_t> lhs = getLhs().getType().getShape(), rhs = getRhs().getType().getShape();
  if (lhs.size() != 2 || rhs.size() != 2 || lhs[1] != rhs[0] ||
      getType().getShape() != ArrayRef{lhs[0], rhs[1]})
    return emitOpError("needs tiles of M x K, K x N and M x N");
  return success();
}

bool SharedDotOp::unpacks() {
  return getLhs().getType().getElementType() != getRhs().getType().getElementType();
}

bool SharedDotOp::promotes() {
  auto isF32 = [](Value scales) { return scales && getElementTypeOrSelf(scales).isF32(); };
  return (!unpacks() && getLhs().getType().getElementTypeBitWidth() == 8) ||
         isF32(getLhsScales()) || isF32(getRhsScales());
}

LogicalResult FillOp::verify() {
  if (getCounts() && getIndices().size() != 3)
    return emitOpError("needs a buffer with groups for its counts");
  return verifyWindow(*this, getWindow());
}

LogicalResult LoadOp::verify() { return verifyWindow(*this, getWindow()); }
LogicalResult StoreOp::verify() { return verifyWindow(*this, getWindow()); }
LogicalResult StoreBoxOp::verify() { return verifyWindow(*this, getWindow()); }
LogicalResult LoadScaleOp::verify() { return verifyWindow(*this, getWindow()); }
LogicalResult CopyOp::verify() { return verifyWindow(*this, getWindow()); }
LogicalResult FetchOp::verify() { return verifyWindow(*this, getWindow()); }
