//===- UnpackTokens.cpp - Tokens that are unpacked once, before their product -===//

#include "UnpackTokens.h"

#include "Views.h"
#include "gg/Dialect/GroupedMM/ConfigModel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

bool holdsTokens(MatmulOp op, int operand) {
  return op.getForm() == Form::RaggedK || operand == (op.getForm() == Form::RaggedN ? 1 : 0);
}

/// Whether its values, with their scales, would be rounded to their type on the way in, or may be.
bool canWidenFirst(MatmulOp op, int operand, const Target &target) {
  const Formats formats = {Fusion(op).format(0), Fusion(op).format(1)};
  const OperandFormat &format = formats[operand];
  auto takesAsStored = [&](const MatrixInstruction *offered) {
    return offered->bits < 16 && takesFormats(*offered, formats) && !needsFolding(*offered, format);
  };
  // A configuration that has been recorded may have room only for the codes.
  const bool recorded = op.getConfig() && op.getConfig()->contains("target");
  const bool rounded =
      !scalesSums(format) || (format.value.isBF16() && !formats[1 - operand].narrow() &&
                              hasNarrowResults(op) && !recorded);
  return format.scale && rounded && !format.gathered && !needsRangeOfF32(op) &&
         llvm::none_of(target.instructions, takesAsStored);
}

/// The factor multiplies the sums, as `alpha` does.
void moveToAlpha(ImplicitLocOpBuilder &b, MatmulOp op, TypedValue<RankedTensorType> factor) {
  const auto type = RankedTensorType::get({op.getExtents().groups}, b.getF32Type());
  if (!op.getAlpha() && factor.getType() == type)
    return op.getAlphaMutable().assign(factor);
  const AffineMap each = b.getDimIdentityMap();
  SmallVector<Value> inputs = {factor};
  SmallVector<AffineMap> maps = {
      factor.getType().getDimSize(0) == 1 ? AffineMap::get(1, 0, b.getAffineConstantExpr(0)) : each,
      each};
  if (op.getAlpha())
    inputs.push_back(op.getAlpha()), maps.push_back(each);
  auto product = linalg::GenericOp::create(
      b, type, inputs, tensor::EmptyOp::create(b, type, ValueRange()).getResult(), maps,
      utils::IteratorType::parallel, [&](OpBuilder &inner, Location at, ValueRange given) {
        linalg::YieldOp::create(
            inner, at,
            inputs.size() == 1 ? given[0] : arith::MulFOp::create(inner, at, given[0], given[1]));
      });
  op.getAlphaMutable().assign(product.getResult(0));
}

void unpackFirst(MatmulOp op, int operand, DequantizeOp source) {
  ImplicitLocOpBuilder b(NameLoc::get(StringAttr::get(op.getContext(), "unpack"), op.getLoc()), op);
  if (const int64_t multiple = op.getOffsetsMultiple(); multiple > 1)
    op->setAttr(kMultipleAttribute, b.getI64IntegerAttr(multiple));
  // The values lie as the codes do.
  const bool turned = isColumnMajor(source.getData());
  auto apart =
      cast<DequantizeOp>(turned ? buildTranspose(b, source).getDefiningOp() : b.clone(*source));
  apart.getOtherMutable().clear();
  apart.getResult().setType(apart.getType().cloneWithEncoding(nullptr));
  const Value values = turned ? transposeStored(b, apart, kVectorBytes) : apart.getResult();
  apart->setAttr(kApartAttribute, b.getUnitAttr());
  op->setOperand(operand, values);
  b.setLoc(op.getLoc());
  if (source.getFactor())
    moveToAlpha(b, op, source.getFactor());
}

} // namespace

void grouped_mm::unpackTokens(func::FuncOp function, const Target &target) {
  if (!target.warpRoles)
    return;
  for (MatmulOp op : llvm::to_vector(function.getOps<MatmulOp>())) {
    if (!Source(op, 0).dequantize && !Source(op, 1).dequantize)
      continue;
    auto unpacked = cast<MatmulOp>(OpBuilder(op).clone(*op));
    bool changed = false;
    for (const int operand : {0, 1}) {
      DequantizeOp source = Source(unpacked, operand).dequantize;
      if (source && !source.getZero() && !source.getPartedDim() && holdsTokens(unpacked, operand) &&
          canWidenFirst(unpacked, operand, target) &&
          (!source.getFactor() || (source.getFactor().getType().hasStaticShape() &&
                                   ShapedType::isStatic(op.getExtents().groups))))
        unpackFirst(unpacked, operand, source), changed = true;
    }
    // It pays only if the values can then be copied in bulk. The one left unused is erased later.
    op.replaceAllUsesWith(unpacked.getResult());
    if (!changed || llvm::none_of(target.instructions, [&](const MatrixInstruction *offered) {
          return offered->isAsynchronous() && takesOperands(unpacked, *offered) &&
                 allowsBulkLoads(unpacked, *offered);
        }))
      unpacked.replaceAllUsesWith(op.getResult());
  }
}
