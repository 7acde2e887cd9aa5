//===- ResultVerifier.cpp - What makes an epilogue or a scatter valid -----===//

#include "TypeChecks.h"
#include "gg/Dialect/GroupedMM/Fusion.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using Shape = SmallVector<int64_t, 3>;

namespace {

/// A kernel holds a copy of the region for each element of a lane.
constexpr size_t kMaxRegionOps = 1024;

/// What the tensors after a matmul are measured against.
struct Grid {
  explicit Grid(EpilogueOp op)
      : extents(op.getMatmul().getExtents()), stacked(op.getMatmul().getType().getRank() == 3),
        mixed(op.mixesColumns()),
        width(ShapedType::isStatic(extents.n) ? extents.n / countValues(op.getInputPart(0))
                                              : extents.n) {}

  /// A row or a column may lack the first dimension.
  Shape shapeOf(Part part) const {
    if (part == Part::Row || part == Part::Column)
      return {extents.groups, part == Part::Row ? extents.m : width};
    const int64_t columns = part == Part::Sums
                                ? llvm::divideCeilSigned(width, EpilogueOp::kSummedColumns)
                            : mixed ? width * countValues(part)
                                    : width;
    return stacked ? Shape{extents.groups, extents.m, columns} : Shape{extents.m, columns};
  }

  bool admits(ArrayRef<int64_t> shape, ArrayRef<int64_t> expected, Part part) const {
    return fits(shape, expected) &&
           (!mixed || part == Part::Row || shape.back() == expected.back());
  }

  Extents extents;
  bool stacked;
  /// Columns are paired or summed, so that their number must be static in every type.
  bool mixed;
  int64_t width;
};

LogicalResult verifyProduct(Operation *op, MatmulOp matmul) {
  if (matmul.getAccumulate())
    return op->emitOpError("cannot follow a matmul that has `accumulate`");
  if (isSeparate(matmul.getResult()))
    return op->emitOpError("cannot follow a matmul whose result is #grouped_mm.separate");
  return success();
}

SmallVector<Part> listParts(ArrayAttr parts) {
  return llvm::map_to_vector(parts.getAsRange<PartAttr>(),
                             [](PartAttr part) { return part.getValue(); });
}

LogicalResult verifyParts(EpilogueOp op) {
  if (op.getInputs().empty() || op.getResults().empty())
    return op.emitOpError("needs at least one input and one result");
  if (op.getInputParts().size() != op.getInputs().size() ||
      op.getResultParts().size() != op.getResults().size())
    return op.emitOpError("needs one part for each input and for each result");
  auto isLine = [](Part part) { return part == Part::Row || part == Part::Column; };
  if (isLine(op.getInputPart(0)))
    return op.emitOpError("takes the product as element, concatenated or interleaved");
  if (llvm::is_contained(listParts(op.getInputParts()), Part::Sums))
    return op.emitOpError("takes no input as sums");
  if (llvm::any_of(listParts(op.getResultParts()), isLine))
    return op.emitOpError("gives no result as a row or a column");
  return success();
}

LogicalResult verifyTensor(EpilogueOp op, const Grid &grid, const Twine &name, Value value,
                           Part part) {
  const auto type = cast<RankedTensorType>(value.getType());
  const bool line = part == Part::Row || part == Part::Column;
  if (failed(expectFloats(op, name, type)) ||
      failed((line ? expectNoEncoding : expectLayout)(op, name, type)))
    return failure();
  const Shape expected = grid.shapeOf(part);
  if (expected.back() > kMaxExtent)
    return op.emitOpError() << name << " has more columns than the limit of " << kMaxExtent;
  if (grid.admits(type.getShape(), expected, part) ||
      (line && grid.admits(type.getShape(), expected.back(), part)))
    return success();
  return op.emitOpError() << name << " (" << stringifyPart(part) << ") must be "
                          << (line ? spell(expected.back()) + " or " : "") << spell(expected)
                          << ", but is " << type;
}

size_t countAllValues(ArrayAttr parts) {
  return llvm::sum_of(llvm::map_to_vector(listParts(parts), countValues));
}

bool isScalar(Type type) {
  return isa<BFloat16Type, Float16Type, Float32Type, Float64Type>(type) ||
         (type.isSignlessInteger() &&
          llvm::is_contained({1U, 8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth()));
}

LogicalResult verifyInRegion(Operation &op) {
  const StringRef dialect = op.getName().getDialectNamespace(), name = op.getName().stripDialect();
  if ((dialect != "arith" && dialect != "math") || !op.isRegistered() || op.getNumResults() != 1)
    return op.emitOpError(
        "cannot be in an epilogue, which takes arith and math ops with one result");
  if (!llvm::all_of(op.getOperandTypes(), isScalar) || !isScalar(op.getResult(0).getType()))
    return op.emitOpError("must work on scalars of i1, i8, i16, i32, i64, bf16, f16, f32 or f64 in "
                          "an epilogue");
  if (op.hasAttr("roundingmode") || name.starts_with("scaling_"))
    return op.emitOpError("cannot scale or choose its rounding in an epilogue");
  return success();
}

} // namespace

LogicalResult EpilogueOp::verify() {
  if (failed(verifyParts(*this)))
    return failure();
  MatmulOp matmul = getMatmul();
  if (!matmul)
    return emitOpError("must have the result of a grouped_mm.matmul as its first input");
  if (failed(verifyProducer(matmul)) || failed(verifyProduct(*this, matmul)))
    return failure();

  const Grid grid(*this);
  if (grid.mixed && matmul.getForm() != Form::RaggedM && matmul.getForm() != Form::Batched)
    return emitOpError("cannot pair or sum columns where offsets split N or K");
  if (grid.mixed && ShapedType::isDynamic(grid.width))
    return emitOpError("needs a static number of columns to pair or sum them");
  if (countValues(getInputPart(0)) == 2 && grid.extents.n % 2 != 0)
    return emitOpError() << "cannot pair the product's " << grid.extents.n << " columns";
  for (auto [index, input] : llvm::drop_begin(llvm::enumerate(getInputs())))
    if (failed(verifyTensor(*this, grid, "input " + Twine(index), input, getInputPart(index))))
      return failure();
  for (auto [index, result] : llvm::enumerate(getResults()))
    if (failed(verifyTensor(*this, grid, "result " + Twine(index), result, getResultPart(index))))
      return failure();
  return success();
}

LogicalResult EpilogueOp::verifyRegions() {
  Block &body = *getBody();
  if (const size_t count = countAllValues(getInputParts());
      body.getNumArguments() != count ||
      !llvm::all_of(body.getArgumentTypes(), llvm::IsaPred<Float32Type>))
    return emitOpError() << "region must take " << count
                         << " f32 values: one for each input, and two for one that holds pairs";
  if (const size_t count = countAllValues(getResultParts());
      !isa<YieldOp>(body.back()) || body.back().getNumOperands() != count)
    return emitOpError() << "region must end in a grouped_mm.yield of " << count
                         << " values: one for each result, and two for one that holds pairs";
  if (body.getOperations().size() > kMaxRegionOps)
    return emitOpError() << "region has more ops than the limit of " << kMaxRegionOps;
  return success(llvm::all_of(body.without_terminator(),
                              [](Operation &op) { return succeeded(verifyInRegion(op)); }));
}

LogicalResult ScatterOp::verify() {
  const RankedTensorType value = getValue().getType(), into = getType(), rows = getRows().getType();
  if (value.getRank() != 2)
    return emitOpError() << "value must have rank 2, but is " << value;
  if (failed(expectElements(*this, "value", value, kMovable)) ||
      failed(expectLayout(*this, "value", value)))
    return failure();
  if (into.getRank() != 2 || into.getElementType() != value.getElementType() ||
      failed(verifyCompatibleDims({into.getDimSize(1), value.getDimSize(1)})))
    return emitOpError() << "into must be a matrix of " << spell(value.getDimSize(1))
                         << " columns and hold " << value.getElementType() << ", but is " << into;
  if (into.getDimSize(0) > kMaxExtent)
    return emitOpError() << "into has more rows than the limit of " << kMaxExtent;
  if (failed(expectLayout(*this, "into", into)) || failed(expectRows(*this, rows)))
    return failure();
  if (failed(verifyCompatibleDims({rows.getDimSize(0), value.getDimSize(0)})))
    return emitOpError() << "rows must have one entry for each of the " << value.getDimSize(0)
                         << " rows of the value, but is " << rows;
  return success();
}
