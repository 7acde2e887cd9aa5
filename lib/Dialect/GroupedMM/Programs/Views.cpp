//===- Views.cpp - Ops that only look at a tensor another way -------------===//

#include "Views.h"

#include "gg/Dialect/GroupedMM/Programs.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

/// Of a tensor, from the side on which some of its dimensions are groups.
std::optional<Dims> collapseOnes(RankedTensorType expanded, ArrayRef<ReassociationIndices> groups) {
  Dims dims;
  for (const ReassociationIndices &group : groups) {
    const auto longer =
        llvm::filter_to_vector(group, [&](int64_t dim) { return expanded.getDimSize(dim) != 1; });
    if (longer.size() > 1)
      return std::nullopt;
    dims.push_back(int(longer.empty() ? group.back() : longer.front()));
  }
  return dims.empty() ? std::nullopt : std::optional(dims);
}

} // namespace

Dims grouped_mm::allDims(int64_t rank) {
  Dims dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

Dims grouped_mm::compose(const Dims &inner, const Dims &outer) {
  Dims dims;
  for (const int dim : outer)
    dims.push_back(dim < 0 ? -1 : inner[dim]);
  return dims;
}

Dims grouped_mm::invert(const Dims &dims, int64_t rank) {
  Dims inverse(rank, -1);
  for (auto [position, dim] : llvm::enumerate(dims))
    if (dim >= 0)
      inverse[dim] = int(position);
  return inverse;
}

std::optional<Dims> grouped_mm::getViewDims(Operation *op) {
  if (auto transpose = dyn_cast_if_present<linalg::TransposeOp>(op);
      transpose && transpose.hasPureTensorSemantics())
    return Dims(transpose.getPermutation().begin(), transpose.getPermutation().end());
  if (auto collapse = dyn_cast_if_present<tensor::CollapseShapeOp>(op))
    return collapseOnes(collapse.getSrcType(), collapse.getReassociationIndices());
  if (auto expand = dyn_cast_if_present<tensor::ExpandShapeOp>(op))
    if (const auto dims = collapseOnes(expand.getResultType(), expand.getReassociationIndices()))
      return invert(*dims, expand.getResultType().getRank());
  if (auto cast = dyn_cast_if_present<tensor::CastOp>(op);
      cast && cast.getType().hasRank() && cast.getSource().getType().hasRank())
    return allDims(cast.getType().getRank());
  return std::nullopt;
}

Value grouped_mm::buildCopy(ImplicitLocOpBuilder &b, Value from, Value to, AffineMap map) {
  const unsigned rank = map.getNumDims();
  return linalg::GenericOp::create(
             b, to.getType(), from, to, ArrayRef{map, b.getMultiDimIdentityMap(rank)},
             SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
             [](OpBuilder &inner, Location at, ValueRange elements) {
               linalg::YieldOp::create(inner, at, elements.front());
             })
      .getResult(0);
}

Value grouped_mm::buildEmpty(ImplicitLocOpBuilder &b, RankedTensorType type, Value like,
                             const Dims &dims) {
  SmallVector<Value> sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (type.isDynamicDim(dim))
      sizes.push_back(tensor::DimOp::create(b, like, dims[dim]));
  return tensor::EmptyOp::create(b, type, sizes);
}

Value grouped_mm::transposeStored(ImplicitLocOpBuilder &b, Value matrix, unsigned plain) {
  const auto type = cast<RankedTensorType>(matrix.getType());
  Dims dims = allDims(type.getRank());
  std::iter_swap(dims.end() - 2, dims.end() - 1);
  const auto given = dyn_cast_or_null<LayoutAttr>(type.getEncoding());
  const bool wasColumnMajor = given && given.getOrder() == Order::ColumnMajor;
  const auto layout =
      LayoutAttr::get(b.getContext(), wasColumnMajor ? Order::RowMajor : Order::ColumnMajor,
                      given ? given.getAlign() : plain);
  const auto shape = llvm::map_to_vector(dims, [&](int dim) { return type.getDimSize(dim); });
  const Value empty =
      buildEmpty(b, RankedTensorType::get(shape, type.getElementType(), layout), matrix, dims);
  return linalg::TransposeOp::create(b, matrix, empty, llvm::to_vector_of<int64_t>(dims))
      ->getResult(0);
}

Value grouped_mm::buildTranspose(ImplicitLocOpBuilder &b, Value matrix) {
  constexpr unsigned kUsualAlign = 16;
  const auto type = cast<RankedTensorType>(matrix.getType());
  SmallVector<int64_t> shape(type.getShape());
  std::iter_swap(shape.end() - 2, shape.end() - 1);
  const auto swapped = RankedTensorType::get(shape, type.getElementType());
  if (auto gather = matrix.getDefiningOp<GatherOp>())
    return GatherOp::create(b, swapped, buildTranspose(b, gather.getSource()), gather.getRows(),
                            1 - gather.getDim());
  auto op = matrix.getDefiningOp<DequantizeOp>();
  if (!op)
    return transposeStored(b, matrix, kUsualAlign);
  const Value data = transposeStored(b, op.getData(), kUsualAlign);
  const Value scale =
      op.getSwizzled()
          ? op.getScale()
          : transposeStored(b, op.getScale(), op.getScale().getType().getElementTypeBitWidth() / 8);
  Value other = op.getZero() ? transposeStored(b, op.getZero(), 1) : op.getFactor();
  if (op.getPartedDim()) {
    // One of the two dimensions is 1, so the elements stay in their order.
    const ArrayRef<int64_t> parts = op.getFactor().getType().getShape();
    const Value empty = buildEmpty(
        b, RankedTensorType::get({parts[0], parts[2], parts[1]}, b.getF32Type()), other, {0, 2, 1});
    other = linalg::TransposeOp::create(b, other, empty, ArrayRef<int64_t>{0, 2, 1})->getResult(0);
  }
  return DequantizeOp::create(b, swapped, data, scale, other,
                              ArrayRef{op.getBlock()[1], op.getBlock()[0]}, op.getSwizzled());
}
