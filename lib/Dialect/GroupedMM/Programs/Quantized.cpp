//===- Quantized.cpp - What a program does beside its quantized products --===//

#include "Quantized.h"

#include "Views.h"
#include "gg/Dialect/GroupedMM/ConfigModel.h"
#include "gg/Dialect/GroupedMM/Scalar.h"
#include "gg/Dialect/Tile/Emitter.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

/// In a generic over the scales: the factor of the block that has the current one. The padding of
/// swizzled scales takes any.
static Value readFactor(ImplicitLocOpBuilder &b, DequantizeOp op) {
  constexpr int kRowStep = 32, kTogether = kSwizzledRows / kRowStep;
  const int dim = *op.getPartedDim();
  const ArrayRef<int64_t> parts = op.getFactor().getType().getShape();
  tile::Emitter e(op);
  e.restoreInsertionPoint(b.saveInsertionPoint());
  auto at = [&](int index) { return e(e.make<linalg::IndexOp>(index).getResult()); };
  tile::Int block = at(1 + dim);
  if (op.getSwizzled()) {
    const tile::Int place = at(3) / kSwizzledBlocks;
    block = op.getBlock()[dim] == 1
                ? at(1) * kSwizzledRows + place % kTogether * kRowStep + place / kTogether
                : at(2) * kSwizzledBlocks + at(3) % kSwizzledBlocks;
  }
  SmallVector<Value> part = {parts[0] == 1 ? e(0) : at(0), e(0), e(0)};
  const int64_t count = parts[1 + dim];
  part[1 + dim] = block / (op.getType().getDimSize(1 + dim) / count / op.getBlock()[dim]) % count;
  return e.make<tensor::ExtractOp>(op.getFactor(), part);
}

static Value buildScales(ImplicitLocOpBuilder &b, DequantizeOp op) {
  const RankedTensorType given = op.getScale().getType();
  const int rank = int(given.getRank());
  const auto layout = LayoutAttr::get(
      b.getContext(), isColumnMajor(op.getScale()) ? Order::ColumnMajor : Order::RowMajor, 4);
  const auto type = RankedTensorType::get(given.getShape(), b.getF32Type(), layout);
  const Value empty =
      buildEmpty(b, type, op.getScale(), Dims(llvm::seq(rank).begin(), llvm::seq(rank).end()));
  auto body = [&](OpBuilder &, Location, ValueRange values) {
    const Scalar factor = {b, readFactor(b, op)};
    linalg::YieldOp::create(b, Value(Scalar{b, values[0]}.as(b.getF32Type()) * factor));
  };
  return linalg::GenericOp::create(
             b, type, op.getScale(), empty, SmallVector(2, b.getMultiDimIdentityMap(rank)),
             SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel), body)
      .getResult(0);
}

void grouped_mm::spreadFactors(func::FuncOp function) {
  for (MatmulOp op : function.getOps<MatmulOp>()) {
    for (const int operand : {0, 1}) {
      if (!Fusion(op).hasFactorsAlongK(operand))
        continue;
      DequantizeOp source = Source(op, operand).dequantize;
      ImplicitLocOpBuilder b(NameLoc::get(StringAttr::get(op.getContext(), "scales"), op.getLoc()),
                             op);
      const Value scales = buildScales(b, source);
      op->setOperand(operand,
                     DequantizeOp::create(b, source.getType(), source.getData(), scales, Value(),
                                          source.getBlock(), source.getSwizzled()));
    }
  }
}

/// The op that makes these codes for no other use. Their rows may have been gathered since.
static QuantizeOp findMaker(Value codes) {
  auto reads = [](Operation *user) { return !isa<tensor::DimOp>(user); };
  if (llvm::count_if(codes.getUsers(), reads) != 1)
    return nullptr;
  if (auto gather = codes.getDefiningOp<GatherOp>())
    return gather.getDim() == 0 ? findMaker(gather.getSource()) : nullptr;
  auto op = codes.getDefiningOp<QuantizeOp>();
  return op && op.getData() == codes ? op : nullptr;
}

void grouped_mm::dealCodes(func::FuncOp function, const Target &target) {
  for (MatmulOp op : function.getOps<MatmulOp>()) {
    const Source tokens(op, 0);
    QuantizeOp maker = tokens.dequantize ? findMaker(tokens.stored) : nullptr;
    if (!maker || !tokens.dequantize->hasOneUse() || !op.getLhs().hasOneUse() ||
        isColumnMajor(maker.getInput()) || isColumnMajor(maker.getData()) ||
        maker.getBlock() != ArrayRef<int64_t>{1, kPromotionDepth} ||
        (op.getConfig() && op.getConfig()->contains("instruction")))
      continue;
    const int64_t depth = maker.getInput().getType().getShape().back();
    const OperandFormat weights = Fusion(op).format(1);
    auto folds = [&](const MatrixInstruction *offered) {
      return offered->bits == 8 && needsFolding(*offered, weights) && suitsOperands(op, *offered);
    };
    if (ShapedType::isStatic(depth) && depth % kDealtDepth == 0 &&
        weights.blockK == kDealtDepth / 2 && scalesSums(Fusion(op).format(0)) &&
        llvm::any_of(target.instructions, folds))
      for (Operation *marked : {maker.getOperation(), &*tokens.dequantize})
        marked->setAttr(kDealtAttribute, UnitAttr::get(op.getContext()));
  }
}

void grouped_mm::joinQuantizes(func::FuncOp function, const Target &target) {
  for (QuantizeOp op : function.getOps<QuantizeOp>()) {
    auto epilogue = op.getInput().getDefiningOp<EpilogueOp>();
    MatmulOp matmul = epilogue ? epilogue.getMatmul() : nullptr;
    if (!matmul || matmul.getForm() != Form::RaggedM || Fusion(matmul).quantize ||
        op->hasAttr(kDealtAttribute) || ShapedType::isDynamic(matmul.getExtents().n))
      continue;
    const DictionaryAttr pins = matmul.getConfigAttr();
    if (auto side = pins ? pins.getAs<IntegerAttr>("tile_n") : nullptr;
        side && side.getValue() != kJoinedColumns)
      continue;
    const Extents extents = matmul.getExtents();
    const int64_t rows = ShapedType::isStatic(extents.m)
                             ? extents.m
                             : int64_t(matmul.getExpectedRows().value_or(kMaxExtent));
    const bool fillsCard = rows * llvm::divideCeilSigned(extents.n, kJoinedColumns) >=
                           int64_t(4) * target.multiprocessors;
    // Unpacking leaves no registers for such a tile.
    const bool packed = Fusion(matmul).format(1).stored.getIntOrFloatBitWidth() < 8;
    if (fillsCard && !packed &&
        llvm::any_of(target.instructions, [&](const MatrixInstruction *offered) {
          return offered->isAsynchronous() && suitsOperands(matmul, *offered);
        }))
      op->setAttr(kJoinedAttribute, UnitAttr::get(op.getContext()));
  }
}
