//===- SourceVerifier.cpp - What makes a dequantize or a gather valid -----===//

#include "TypeChecks.h"
#include "gg/Dialect/GroupedMM/Fusion.h"
#include "gg/Target/Staging.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using Shape = SmallVector<int64_t, 4>;

namespace {

constexpr int64_t kSwizzledTile = int64_t(kSwizzledRows) * kSwizzledBlocks;

LogicalResult expectMatmulUsers(Operation *op) {
  for (OpOperand &use : op->getUses())
    if (!(isa<MatmulOp>(use.getOwner()) && use.getOperandNumber() < 2) &&
        !isa<tensor::DimOp>(use.getOwner()))
      return op->emitOpError() << "has a scale or a factor for each group, so it can only be the "
                                  "lhs or rhs of a grouped_mm.matmul, but "
                               << use.getOwner()->getName() << " takes it as operand "
                               << use.getOperandNumber();
  return success();
}

/// The dimension along which two elements share a byte.
std::optional<size_t> packedDim(DequantizeOp op) {
  const RankedTensorType type = op.getData().getType();
  if (!type.getElementType().isIntOrFloat() || type.getElementTypeBitWidth() != 4)
    return std::nullopt;
  return type.getRank() - (isColumnMajor(op.getData()) ? 2 : 1);
}

int64_t countBlocks(int64_t size, int64_t block) {
  if (block == 0)
    return 1;
  return ShapedType::isDynamic(size) ? size : llvm::divideCeilSigned(size, block);
}

Shape scaleShape(DequantizeOp op, ArrayRef<int64_t> data) {
  const ArrayRef<int64_t> block = op.getBlock(), matrix = data.take_back(2);
  Shape shape(data.drop_back(2));
  const std::array blocks = {countBlocks(matrix[0], block[0]), countBlocks(matrix[1], block[1])};
  const int rows = block[0] == 1 ? 0 : 1;
  if (op.getSwizzled())
    shape.append({countBlocks(blocks[rows], kSwizzledRows),
                  countBlocks(blocks[1 - rows], kSwizzledBlocks), kSwizzledTile});
  else
    llvm::append_range(shape, blocks);
  return shape;
}

/// `data` is its shape. Unless that is `settled`, a matmul may yet tell its dynamic sizes.
LogicalResult verifyScale(DequantizeOp op, ArrayRef<int64_t> data, bool settled) {
  const RankedTensorType type = op.getScale().getType();
  const ArrayRef<int64_t> shape = type.getShape().drop_front(op.hasScalesForEachGroup());
  auto matches = [&](const Shape &expected) {
    if (shape.size() != expected.size())
      return false;
    for (auto [dim, size, wanted] : llvm::enumerate(shape, expected)) {
      // Nothing at launch is related to these sizes.
      const size_t fromEnd = shape.size() - 1 - dim;
      const bool fixed =
          op.getSwizzled() ? fromEnd == 0 : fromEnd < 2 && op.getBlock()[1 - fromEnd] == 0;
      if (size != wanted &&
          !(ShapedType::isDynamic(size) ? !fixed : !settled && ShapedType::isDynamic(wanted)))
        return false;
    }
    return true;
  };
  const Shape expected = scaleShape(op, data);
  const bool integers = getElementTypeOrSelf(op.getData()).isInteger();
  if (matches(expected) &&
      (isa<Float32Type, BFloat16Type, Float16Type>(type.getElementType()) ||
       (!integers &&
        isa<Float8E8M0FNUType, Float8E4M3FNType, Float8E4M3FNUZType>(type.getElementType()))))
    return success();

  InFlightDiagnostic error = op.emitOpError();
  error << (op.getSwizzled() ? "swizzled " : "") << "scale must be " << spell(expected)
        << " and hold f32, "
        << (integers ? "bf16 or f16" : "bf16, f16, f8E8M0FNU, f8E4M3FN or f8E4M3FNUZ") << ", for "
        << spell(data) << " elements in blocks of " << spell(op.getBlock()) << ", but is " << type;
  if (const std::optional<size_t> dim = packedDim(op);
      dim && !matches(expected) && data[*dim] > 0 && data[*dim] <= kMaxExtent) {
    for (const int64_t size : {data[*dim] * 2, data[*dim] / 2}) {
      Shape other(data);
      other[*dim] = size;
      if (matches(scaleShape(op, other)))
        hintAtPacking(error, op.getResult(), *dim, size);
    }
  }
  return error;
}

LogicalResult verifyPacking(DequantizeOp op, ArrayRef<int64_t> data) {
  const std::optional<size_t> dim = packedDim(op);
  if (dim && ShapedType::isStatic(data[*dim]) && data[*dim] % 2 != 0)
    return op.emitOpError() << "packs two elements into each byte along dimension " << *dim
                            << ", so its size must be even, not " << data[*dim];
  return success();
}

LogicalResult verifyBlock(DequantizeOp op) {
  const ArrayRef<int64_t> block = op.getBlock();
  auto isSide = [](int64_t side) { return llvm::is_contained({0, 1, 16, 32, 64, 128}, side); };
  if (block.size() != 2 || !llvm::all_of(block, isSide))
    return op.emitOpError() << "block must have two sides of 1, 16, 32, 64 or 128, or 0 for a "
                               "whole dimension, but is ["
                            << block << "]";
  if (!op.getSwizzled())
    return success();
  if (std::min(block[0], block[1]) != 1 || block[0] == block[1])
    return op.emitOpError() << "swizzled scales need a block with one side of 1 and one of 16 or "
                               "more, not ["
                            << block << "]";
  if (isColumnMajor(op.getScale()))
    return op.emitOpError("swizzled scales must be row-major");
  return success();
}

LogicalResult verifyFactor(DequantizeOp op, int64_t groups) {
  if (!op.getFactor())
    return success();
  if (const int64_t size = op.getFactor().getType().getDimSize(0); size != 1 && !fits(size, groups))
    return op.emitOpError() << "factor must have 1 value, or one for each of " << spell(groups)
                            << " groups, but has " << size;
  return success();
}

LogicalResult verifyParts(DequantizeOp op) {
  const RankedTensorType factor = op.getFactor().getType();
  const int dim = *op.getPartedDim();
  const int64_t parts = factor.getDimSize(1 + dim),
                size = op.getType().getShape().take_back(2)[dim], side = op.getBlock()[dim];
  if (op.getType().getRank() != 3 || factor.getDimSize(2 - dim) != 1 || parts < 1 ||
      (parts > 1 && (size < 1 || side == 0 || size % parts != 0 || size / parts % side != 0)))
    return op.emitOpError() << "a factor with parts must divide one static dimension of a stack's "
                               "matrices into whole blocks, but is "
                            << factor;
  return success();
}

LogicalResult verifyZero(DequantizeOp op) {
  const RankedTensorType zero = op.getZero().getType();
  const auto [least, most] = std::minmax(op.getBlock()[0], op.getBlock()[1]);
  if (!getElementTypeOrSelf(op.getData()).isInteger() || op.getSwizzled() || least != 1 ||
      most == 1)
    return op.emitOpError("takes a zero only for i4, in blocks with one side of 1 and one of 16 or "
                          "more, whose scales are not swizzled");
  if (!zero.getElementType().isSignlessInteger(8) ||
      zero.getShape() != op.getScale().getType().getShape())
    return op.emitOpError() << "zero must be " << spell(op.getScale().getType().getShape())
                            << " as the scale is, and hold i8, but is " << zero;
  return expectLayout(op, "zero", zero);
}

LogicalResult verifyInMatmul(DequantizeOp op, MatmulOp matmul, int operand) {
  Extents extents = matmul.getExtents();
  const Shape data = llvm::map_to_vector<4>(matmul.getNamedTensors()[operand].symbols,
                                            [&](char symbol) { return extents[symbol]; });
  if (failed(verifyPacking(op, data)) || failed(verifyScale(op, data, /*settled=*/true)))
    return failure();
  if (op.hasScalesForEachGroup()) {
    if (matmul.getForm() != Form::RaggedK || op.getBlock()[1 - operand] != 0)
      return op.emitOpError() << "scale must be " << spell(scaleShape(op, data))
                              << ": it can have a dimension for the groups only where offsets "
                                 "split K and a block spans K whole";
    if (const int64_t size = op.getScale().getType().getDimSize(0); !fits(size, extents.groups))
      return op.emitOpError() << "has scales for " << size << " groups, but there are "
                              << spell(extents.groups);
  }
  return verifyFactor(op, extents.groups);
}

} // namespace

void grouped_mm::hintAtPacking(InFlightDiagnostic &error, Value value, size_t dim,
                               int64_t expected) {
  auto op = value.getDefiningOp<DequantizeOp>();
  if (!op || packedDim(op) != dim)
    return;
  Shape shape(op.getType().getShape());
  const int64_t size = std::exchange(shape[dim], expected);
  if (size > 0 && expected > 0 && (size == expected - size || expected == size - expected))
    error << "; FP4 data counts elements, not bytes, and " << spell(shape) << " would fit";
}

LogicalResult grouped_mm::verifySource(MatmulOp op, int operand) {
  const Value value = op->getOperand(operand);
  if (auto dequantize = value.getDefiningOp<DequantizeOp>())
    return verifyInMatmul(dequantize, op, operand);
  return success();
}

LogicalResult DequantizeOp::verify() {
  const RankedTensorType data = getData().getType();
  if (data.getRank() != 2 && data.getRank() != 3)
    return emitOpError() << "data must have rank 2 or 3, but is " << data;
  if (!isa<Float8E4M3FNType, Float8E4M3FNUZType, Float4E2M1FNType>(data.getElementType()) &&
      !data.getElementType().isSignlessInteger(4))
    return emitOpError()
           << "data must be " << spell(getType().getShape())
           << " and hold f8E4M3FN, f8E4M3FNUZ, f4E2M1FN or i4, counted in elements and "
              "not in bytes, but is "
           << data;
  if (failed(expectLayout(*this, "data", data)) || failed(expectFloats(*this, "result", getType())))
    return failure();
  if (data.getShape() != getType().getShape())
    return emitOpError() << "data must be " << spell(getType().getShape())
                         << " as the result is, counted in elements and not in bytes, but is "
                         << data;
  if (failed(verifyBlock(*this)) ||
      failed(verifyScale(*this, data.getShape(), /*settled=*/false)) ||
      failed(verifyPacking(*this, data.getShape())) ||
      failed(expectLayout(*this, "scale", getScale().getType())))
    return failure();
  if (getFactor()) {
    const RankedTensorType factor = getFactor().getType();
    if ((factor.getRank() != 1 && !getPartedDim()) || !factor.getElementType().isF32() ||
        factor.getEncoding())
      return emitOpError() << "factor must be a plain vector of f32, but is " << factor;
  }
  if ((getPartedDim() && failed(verifyParts(*this))) || (getZero() && failed(verifyZero(*this))))
    return failure();
  if ((*this)->hasAttr(kApartAttribute) &&
      (getOther() || needsOffsets() || isColumnMajor(getData()) || isColumnMajor(getResult()) ||
       isSeparate(getResult())))
    return emitOpError() << "can be " << kApartAttribute
                         << " only on row-major matrices, with no factor, zero or groups";
  if (data.getRank() == 3 && !data.isDynamicDim(0))
    return verifyFactor(*this, data.getDimSize(0));
  return needsOffsets() ? expectMatmulUsers(*this) : success();
}

LogicalResult GatherOp::verify() {
  const RankedTensorType source = getSource().getType();
  if (source.getRank() != 2)
    return emitOpError() << "source must have rank 2, but is " << source;
  if (failed(expectElements(*this, "source", source, kMovable)) ||
      failed(expectLayout(*this, "source", source)) ||
      failed(expectRows(*this, getRows().getType())))
    return failure();
  if (getDim() > 1)
    return emitOpError() << "dim must be 0 or 1, not " << getDimAttr().getInt();
  if (source.getDimSize(getDim()) > kMaxExtent)
    return emitOpError() << "source has more rows than the limit of " << kMaxExtent;
  Shape shape(source.getShape());
  shape[getDim()] = getRows().getType().getDimSize(0);
  if (getType().getShape() != ArrayRef(shape) ||
      getType().getElementType() != source.getElementType())
    return emitOpError() << "result must be " << spell(shape) << " and hold "
                         << source.getElementType() << ", but is " << getType();
  return success();
}
