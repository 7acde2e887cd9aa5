//===- Tiles.cpp - What makes a view or an op on whole tiles valid --------===//

#include "Checks.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

using Tile = TypedValue<RankedTensorType>;

bool isMatrix(Value buffer) {
  return (isKernelBuffer(buffer) || isa<ScaledOp, IndexedOp, AbuttedOp>(buffer.getDefiningOp())) &&
         within(cast<ShapedType>(buffer.getType()).getRank(), 2, 3) &&
         (isa<FloatType>(getElementTypeOrSelf(buffer)) || isCode(getElementTypeOrSelf(buffer)));
}

bool isWritable(Value buffer) {
  return !isa_and_present<ScaledOp, AbuttedOp>(buffer.getDefiningOp());
}

bool holdSame(Value one, Value other) {
  return getElementTypeOrSelf(one) == getElementTypeOrSelf(other);
}

/// Whether the two differ only in their element, and in that `wide` has `ratio` times the columns.
bool isWider(Tile wide, Tile narrow, int64_t ratio) {
  const RankedTensorType type = narrow.getType();
  const std::array<int64_t, 2> shape = {type.getDimSize(0), type.getDimSize(1) * ratio};
  return wide.getType() == type.cloneWith(shape, wide.getType().getElementType());
}

/// Whether sums are a whole tile of a kernel's config, or one of its narrow versions.
bool fitsConfig(Operation *op, Tile sums) {
  if (!kernelOf(op).getConfig())
    return true;
  const Config &config = kernelOf(op).getChoices();
  const ArrayRef<int64_t> shape = sums.getType().getShape();
  auto narrow = [&](int axis) {
    return shape[1 - axis] == config.tile[1 - axis] && shape[axis] <= config.tile[axis] &&
           shape[axis] % config.widthStep == 0;
  };
  if (auto tiles = op->getParentOfType<ForTilesOp>())
    return narrow(tiles.getTokenAxis().value_or(1));
  auto work = op->getParentOfType<WorkOp>();
  return work ? narrow(1 - int(work.getPaired())) : narrow(0) || narrow(1);
}

LogicalResult verifySlice(Operation *op, Value slice, Tile tile, bool adds = false) {
  auto view = slice.getDefiningOp<memref::SubViewOp>();
  if (!view || !view.hasUnitStride() || !isMatrix(view.getSource()) ||
      view.getDroppedDims().find_last() >= int(view.getSourceType().getRank()) - 2 ||
      !isa_and_present<GlobalAttr>(view.getSourceType().getMemorySpace()))
    return op->emitOpError("needs a subview, with unit strides, of a matrix of its kernel");
  return require(op, {{adds || holdSame(slice, tile), "needs a tile of the slice's element type"}});
}

template <typename Op>
LogicalResult verifyStore(Op op) {
  const Window window = op.getWindow();
  if (failed(verifyWindow(op, window)) ||
      failed(require(
          op, {{isWritable(window.buffer), "cannot write to a tile.scaled view"},
               {op.getAdd() || holdSame(window.buffer, op.getValue()),
                "needs a tile of the buffer's element type"},
               {window.bits() > 8 || op.getValue().template getDefiningOp<EncodeOp>(),
                "stores FP8 and FP4 only straight from a tile.encode"},
               {window.bits() >= 8 || (window.contiguous() == 1 && window.multiple > 1),
                "stores FP4 only in whole bytes of a row"},
               {bool(op.getBuffers()) == (op.getWide() && op.getWide() != Axis::K),
                "needs both buffers and the axis M or N, or neither"},
               {bool(op.getSkip()) == (op.getSkipped() && op.getSkipped() != Axis::K) &&
                    (!op.getSkip() || op.getSkipped() != Axis(window.contiguous()) ||
                     window.multiple == 1) &&
                    (!op.getSkip() || kernelOf(op).getTarget().bulkCopies),
                "skips along M or N, beside bulk copies, and not within runs that it takes to be "
                "whole"},
               {!op.getAdd() || (std::is_same_v<Op, StoreOp> && window.bits() >= 16 &&
                                 getElementTypeOrSelf(op.getValue()).isF32() &&
                                 (op.getBuffers() || (kernelOf(op).getConfig() &&
                                                      kernelOf(op).getChoices().storeBuffers > 0))),
                "adds only a whole tile of f32, through buffers"},
               {op.getBuffers() || !op.getEvictFirst(), "evicts only through buffers"}})))
    return failure();
  if (!op.getBuffers())
    return success();
  const TeamLayout *layout = getTeamLayout(op.getValue().getType());
  if (!layout || !layout->instruction->isAsynchronous())
    return op.emitOpError("passes through buffers only what warp groups have summed");
  const SharedBuffer &buffers = getSharedBuffer(op.getBuffers());
  const int columns = 1 - layout->rowAxis(), box = layout->storeBox()[columns];
  return require(op,
                 {{buffers == SharedBuffer{buffers.slots, layout->storeBox(),
                                           getElementTypeOrSelf(op.getValue()),
                                           SharedBuffer::Layout::Swizzled, window.contiguous()} &&
                       buffers.slots % layout->countTeams() == 0,
                   "needs as many swizzled boxes for each team, which lie as the result does"},
                  {box % 16 == 0 && layout->tile[columns] / layout->teams[columns] % box == 0,
                   "needs a tile of whole boxes"},
                  {isKernelBuffer(window.buffer) && window.bits() >= 16 &&
                       getAlignment(window.buffer) == kVectorBytes,
                   "stores boxes only to a buffer of numbers that is aligned to 16 bytes"}});
}

} // namespace

LogicalResult gg::tile::verifyWindow(Operation *op, const Window &window) {
  return require(
      op, {{isMatrix(window.buffer), "must address a matrix of its kernel, or a view of one"},
           {int64_t(window.indices.size()) == window.buffer.getType().getRank(),
            "needs one index for each dimension"},
           {llvm::isPowerOf2_32(window.multiple) && within(window.multiple, 1, 32),
            "needs a multiple that is a power of two up to 32"}});
}

LogicalResult ScaledOp::verify() {
  const MemRefType data = getData().getType();
  const ArrayRef<int64_t> block = getBlock();
  auto isSide = [](int64_t side) { return llvm::is_contained({0, 1, 16, 32, 64, 128}, side); };
  if (failed(require(
          *this,
          {{isMatrix(getData()) && isWritable(getData()) && isCode(data.getElementType()),
            "needs a matrix of FP8, FP4 or i4"},
           {isWideFloat(getType().getElementType()) &&
                getType() == data.cloneWith(std::nullopt, getType().getElementType()),
            "must give the data's type, in bf16, f16 or f32"},
           {block.size() == 2 && llvm::all_of(block, isSide),
            "needs a block of two sides, each 0, 1, 16, 32, 64 or 128"},
           {within(getAlike(), 1, 256) && within(getHeadroom(), 0, kInt4HeadroomOfF16),
            "needs alike from 1 to 256, and a headroom of 9 at most"},
           {!getZero() ||
                (getScale() && !getSwizzled() && data.getElementType().isInteger() &&
                 isKernelBuffer(getZero()) && getZero().getType().getElementType().isInteger(8) &&
                 getZero().getType().getShape() == getScale().getType().getShape()),
            "takes a zero only for i4, as bytes of the shape of scales that are not swizzled"}})))
    return failure();
  if (!getScale())
    return success();
  const MemRefType scale = getScale().getType();
  const bool indexed = !isKernelBuffer(getData());
  return require(
      *this,
      {{isKernelBuffer(getScale()) && scale.getRank() == data.getRank() + int(getSwizzled()),
        "needs a scale of the data's rank, or of one more if it is swizzled"},
       {isa<Float32Type, BFloat16Type, Float16Type, Float8E8M0FNUType, Float8E4M3FNType,
            Float8E4M3FNUZType>(scale.getElementType()),
        "needs scales of f32, bf16, f16 or FP8"},
       {!getSwizzled() || (std::min(block[0], block[1]) == 1 && std::max(block[0], block[1]) > 1),
        "swizzles only the scales of blocks with one side of 1"},
       {getAlike() == 1 || (!indexed && block != ArrayRef<int64_t>{1, 1}),
        "has rows that cannot be alike"},
       {!indexed || block[1 - getContiguousDim(data)] == 1,
        "needs a scale for each row of an indexed matrix"}});
}

LogicalResult IndexedOp::verify() {
  const MemRefType matrix = getMatrix().getType();
  if (!isKernelBuffer(getMatrix()) || !isKernelBuffer(getRows()) || matrix.getRank() != 2)
    return emitOpError("needs a matrix and a list that are buffers of its kernel");
  SmallVector<int64_t> shape(matrix.getShape());
  shape[1 - getContiguousDim(matrix)] = getRows().getType().getDimSize(0);
  return require(*this, {{getType() == matrix.clone(shape),
                          "must give the matrix's type, with a row for each of the list's"}});
}

LogicalResult AbuttedOp::verify() {
  const MemRefType first = getFirst().getType(), second = getSecond().getType();
  const int64_t dim = getDim();
  if (!isKernelBuffer(getFirst()) || !isKernelBuffer(getSecond()) ||
      hasSeparateGroups(getFirst()) || first.getRank() != second.getRank() || first.getRank() < 2 ||
      !within(dim, first.getRank() - 2, first.getRank() - 1) || first.isDynamicDim(dim) ||
      second.isDynamicDim(dim))
    return emitOpError("needs two matrices of its kernel, with static lengths along a side");
  auto withLength = [&](int64_t length) {
    SmallVector<int64_t> shape(first.getShape());
    shape[dim] = length;
    return first.clone(shape);
  };
  const int64_t added = second.getDimSize(dim);
  if (second != withLength(added) || getType() != withLength(first.getDimSize(dim) + added))
    return emitOpError("needs types that differ only in their lengths along dim, which add up");
  for (Operation *user : getResult().getUsers()) {
    auto copy = dyn_cast<CopyOp>(user);
    if (copy ? copy.getByLanes() || !copy.getRing()
             : !isa<memref::SubViewOp, LoadOp>(user) || !kernelOf(*this).getConfig() ||
                   !kernelOf(*this).getChoices().hasRoles())
      return emitOpError("can be read only by bulk copies");
  }
  return success();
}

LogicalResult PadOp::verify() { return verifySlice(*this, getSlice(), getResult()); }
LogicalResult CropOp::verify() {
  if (bool(getSkip()) != (getSkipped() && getSkipped() != Axis::K))
    return emitOpError("skips along M or N");
  return verifySlice(*this, getSlice(), getValue(), getAdd());
}

LogicalResult TrimOp::verify() {
  auto dot = (*this)->hasOneUse() ? dyn_cast<DotOp>(*(*this)->user_begin()) : nullptr;
  auto isAlike = [&](Value operand) {
    auto other = operand.getDefiningOp<TrimOp>();
    return other && other.getFirst() == getFirst() && other.getEnd() == getEnd();
  };
  KernelOp kernel = kernelOf(*this);
  return require(*this, {{(*this)->use_empty() || (dot && dot.getSums() != getResult() &&
                                                   isAlike(dot.getLhs()) && isAlike(dot.getRhs())),
                          "must be an operand of a dot, whose other operand is trimmed alike"},
                         {kernel.getConfig() && kernel.getChoices().hasRoles(),
                          "needs a config with bulk copies"}});
}

LogicalResult StoreOp::verify() { return verifyStore(*this); }
LogicalResult StoreBoxOp::verify() { return verifyStore(*this); }

LogicalResult LoadOp::verify() {
  if (failed(verifyWindow(*this, getWindow())))
    return failure();
  return require(*this,
                 {{holdSame(getBuffer(), getResult()) && isWideFloat(getType().getElementType()),
                   "must give the buffer's element type, which is bf16, f16 or f32"}});
}

LogicalResult LoadScaleOp::verify() {
  auto view = getBuffer().getDefiningOp<ScaledOp>();
  if (!view || !view.getScale())
    return emitOpError("needs a tile.scaled view with scales");
  return verifyWindow(*this, getWindow());
}

LogicalResult FillOp::verify() {
  if (getCounts() && getIndices().size() != 3)
    return emitOpError("needs a buffer with groups for its counts");
  const Window window = getWindow();
  if (failed(verifyWindow(*this, window)))
    return failure();
  return require(*this, {{isWritable(getBuffer()), "cannot write to a tile.scaled view"},
                         {window.bits() > 8 ? holdSame(getBuffer(), getValue())
                                            : getValue().getType().isInteger(),
                          "needs a value of the buffer's element type, or a byte for FP8 and FP4"},
                         {window.bits() >= 8 || (window.contiguous() == 1 && window.multiple > 1),
                          "fills FP4 only in whole bytes of a row"},
                         {!getCounts() || !getCounts().getDefiningOp<memref::SubViewOp>(),
                          "needs counts that are a buffer or a table"}});
}

LogicalResult SpreadOp::verify() {
  const int64_t rank = getBuffer().getType().getRank();
  return require(*this,
                 {{isKernelBuffer(getBuffer()) && within(countElementBits(getBuffer()), 8, 32),
                   "must read a buffer of its kernel, with elements of 8 to 32 bits"},
                  {int64_t(getIndices().size()) == rank, "needs one index for each dimension"},
                  {within(getDim(), rank - 2, rank - 1) && getAxis() != Axis::K,
                   "must run along one of the buffer's last two dimensions, and along M or N"},
                  {within(getBlock(), 1, 1 << 30), "needs a positive block"},
                  {!getRows() || (isKernelBuffer(getRows()) && getBlock() == 1),
                   "takes rows only from a buffer of its kernel, and with a block of 1"}});
}

LogicalResult DotOp::verify() {
  const ArrayRef<int64_t> lhs = getLhs().getType().getShape(), rhs = getRhs().getType().getShape();
  KernelOp kernel = kernelOf(*this);
  return require(*this, {{lhs[1] == rhs[0] && getType().getShape() == ArrayRef{lhs[0], rhs[1]},
                          "needs tiles of M x K, K x N and M x N"},
                         {holdSame(getLhs(), getRhs()), "needs operands of one element type"},
                         {kernel.getConfig() && lhs[1] == kernel.getChoices().tileK &&
                              fitsConfig(*this, getResult()),
                          "needs the sizes of its kernel's config"}});
}

LogicalResult WidenOp::verify() {
  const RankedTensorType from = getValue().getType(), to = getType();
  const bool grows =
      from.getDimSize(0) <= to.getDimSize(0) && from.getDimSize(1) <= to.getDimSize(1);
  return require(*this, {{grows && to == from.clone(to.getShape()) && to.getElementType().isF32(),
                          "must make a larger tile of the same f32 sums"},
                         {fitsConfig(*this, getValue()) && fitsConfig(*this, getResult()),
                          "needs the sizes of its kernel's config"}});
}

LogicalResult JoinOp::verify() {
  return require(*this, {{isWider(getResult(), getFirst(), 2) && holdSame(getResult(), getFirst()),
                          "must give a tile twice as wide"}});
}

/// A half of sums may have a layout of its own, whose places are the same.
LogicalResult HalfOp::verify() {
  RankedTensorType whole = getValue().getType();
  if (const TeamLayout *given = getTeamLayout(whole);
      given && whole.getEncoding() != getType().getEncoding()) {
    TeamLayout half = *given;
    half.tile[1] /= 2;
    whole = whole.cloneWithEncoding(SumsAttr::get(getContext(), half));
  }
  return require(*this,
                 {{whole == getType().clone({getType().getDimSize(0), 2 * getType().getDimSize(1)}),
                   "must give a tile half as wide"}});
}

LogicalResult SumRunsOp::verify() {
  return require(*this,
                 {{isWider(getValue(), getResult(), 8) && holdSame(getResult(), getValue()) &&
                       getType().getElementType().isF32(),
                   "must give one f32 for each eight"}});
}

LogicalResult EncodeOp::verify() {
  const int64_t block = getValue().getType().getDimSize(1) / getScales().getType().getDimSize(1);
  return require(
      *this,
      {{isWideFloat(getElementTypeOrSelf(getValue())) && isCode(getElementTypeOrSelf(getCodes())) &&
            !getElementTypeOrSelf(getCodes()).isInteger() && isWider(getValue(), getCodes(), 1),
        "must give an FP8 or FP4 code for each value of bf16, f16 or f32"},
       {isa<Float32Type, Float8E8M0FNUType, Float8E4M3FNType>(getElementTypeOrSelf(getScales())) &&
            llvm::is_contained({16, 32, 64, 128}, block) && isWider(getValue(), getScales(), block),
        "must give a scale of f32, f8E8M0FNU or f8E4M3FN for each 16, 32, 64 or 128 columns"},
       {llvm::all_of((*this)->getUsers(), llvm::IsaPred<CropOp, StoreOp>),
        "has results that can only be stored"}});
}
