//===- BlockBuilder.cpp - What both passes of a block are made of ---------===//

#include "BlockBuilder.h"

#include "SplitOff.h"
#include "Views.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using Values = SmallVector<Value>;

int64_t BlockBuilder::measureRows(Value ids) const {
  if (sorted)
    return x.getType().getShape().end()[-2];
  return typeOf(ids).hasStaticShape() ? typeOf(ids).getNumElements() : ShapedType::kDynamic;
}

void BlockBuilder::begin(StringRef kernel) {
  b.setLoc(NameLoc::get(b.getStringAttr(kernel), location));
}

RankedTensorType BlockBuilder::eachRow(Type type) const {
  const int64_t shape[] = {groups, rows};
  return RankedTensorType::get(ArrayRef(shape).drop_front(!masked), type);
}

RankedTensorType BlockBuilder::rowsOf(int64_t width, Type type) const {
  const int64_t shape[] = {groups, rows, width};
  return RankedTensorType::get(ArrayRef(shape).drop_front(!masked), type);
}

bool BlockBuilder::paysToSort(int64_t width, int64_t wide, Type stored, int64_t many) const {
  const int64_t expected = ShapedType::isStatic(rows) ? rows
                           : expectedRows             ? expectedRows.getInt()
                                                      : kMaxExtent;
  // Rows that end within a vector take another instruction when they are gathered.
  const int64_t bytes = stored.getIntOrFloatBitWidth() / 8;
  return expected >= many * groups && width > wide && hidden * bytes % kVectorBytes == 0;
}

Value BlockBuilder::sortRows(Value matrix, int64_t width, int64_t wide, bool copied) {
  if (sorted)
    return matrix;
  begin("sort");
  if (!copied && !paysToSort(width, wide, element))
    return GatherOp::create(b, rowsOf(hidden, element), matrix, tokens, 0);
  const Value column = tensor::ExpandShapeOp::create(b, rowsOf(1, b.getI32Type()), tokens,
                                                     ArrayRef<ReassociationIndices>{{0, 1}});
  return CombineOp::create(b, rowsOf(hidden, element), matrix, column, Value(), StringAttr());
}

Value BlockBuilder::combine(Value values, Value weights, Type type) {
  begin("combine");
  return CombineOp::create(b, type, values, positions, weights, StringAttr());
}

MatmulOp BlockBuilder::multiply(StringRef kernel, Value lhs, Value rhs, Type type, Value bias) {
  begin(kernel);
  auto product = MatmulOp::create(b, TypeRange(type), ValueRange{lhs, rhs});
  llvm::copy(ArrayRef{1, 1}, product.getProperties().operandSegmentSizes.begin());
  (masked ? product.getCountsMutable() : product.getOffsetsMutable()).assign(divider);
  if (!masked)
    product.setTail(Tail::Zero);
  if (bias)
    product.getBiasMutable().assign(bias);
  product.setExpectedRowsAttr(expectedRows);
  if (configs)
    product.setConfigAttr(configs.getAs<DictionaryAttr>(kernel));
  return product;
}

Value BlockBuilder::project(StringRef kernel, Value lhs, Value matrices) {
  return multiply(kernel, lhs, matrices, rowsOf(typeOf(matrices).getDimSize(2), element));
}

Value BlockBuilder::add(StringRef kernel, Value lhs, Value matrices, Value sums) {
  MatmulOp product = multiply(kernel, lhs, matrices, sums.getType());
  product.getAccumulateMutable().assign(sums);
  return product;
}

bool BlockBuilder::canAbut(StringRef kernel, Value first, Value second, int64_t depth) const {
  auto isPlain = [&](Value weights) {
    return isa<BlockArgument>(weights) && typeOf(weights).getNumElements() > 0;
  };
  auto isAligned = [](int64_t length) { return length % (kVectorBytes / 2) == 0; };
  const bool rowsInBulk = getLayout(x).getAlign() == kVectorBytes;
  // A kernel that uses tensor memory must be able to give way to one without bulk copies.
  return target && target->warpRoles && !target->hasTensorMemory() && !element.isF32() &&
         !(configs && configs.contains(kernel)) && isPlain(first) && isPlain(second) &&
         lieAlike(first, second) && rowsInBulk && isAligned(hidden) && isAligned(inner) &&
         depth % (kSwizzleBytes / 2) == 0;
}

Value BlockBuilder::concat(Value first, Value second, int fromEnd) {
  auto op =
      tensor::ConcatOp::create(b, typeOf(first).getRank() - fromEnd, ValueRange{first, second});
  op->setAttr(kJoinedAttribute, b.getUnitAttr());
  return op;
}

Values BlockBuilder::generate(StringRef kernel, RankedTensorType type, Value like, size_t count,
                              function_ref<Scalar(size_t, ValueRange)> body) {
  begin(kernel);
  Values empties;
  while (empties.size() < count)
    empties.push_back(buildEmpty(b, type, like, allDims(type.getRank())));
  auto generic = linalg::GenericOp::create(
      b, ValueRange(empties).getTypes(), ValueRange(), empties,
      SmallVector<AffineMap>(count, b.getMultiDimIdentityMap(type.getRank())),
      SmallVector<utils::IteratorType>(type.getRank(), utils::IteratorType::parallel),
      [&](OpBuilder &, Location, ValueRange) {
        Values position, yielded;
        for (int64_t dim = 0; dim < type.getRank(); ++dim)
          position.push_back(linalg::IndexOp::create(b, dim));
        while (yielded.size() < count)
          yielded.push_back(body(yielded.size(), position).as(type.getElementType()));
        linalg::YieldOp::create(b, yielded);
      });
  return generic.getResults();
}

Scalar BlockBuilder::read(Value tensor, ValueRange position) {
  return {b, tensor::ExtractOp::create(b, tensor, position)};
}

std::optional<size_t> BlockBuilder::Inputs::add(Value tensor, Part part) {
  if (!tensor)
    return std::nullopt;
  tensors.push_back(tensor), parts.push_back(part);
  return std::exchange(values, values + countValues(part));
}

/// An epilogue takes each parameter as a vector that repeats it.
Values BlockBuilder::repeatParameters() {
  if (!parameters)
    return {};
  return generate("parameters", eachRow(f32), likeRows(), typeOf(parameters).getDimSize(0),
                  [&](size_t number, ValueRange) {
                    return read(parameters,
                                arith::ConstantIndexOp::create(b, int64_t(number)).getResult());
                  });
}

FailureOr<Values> BlockBuilder::finish(const Inputs &inputs, TypeRange types,
                                       ArrayRef<Part> resultParts,
                                       function_ref<FailureOr<Values>(ValueRange)> body) {
  auto attributeOf = [&](ArrayRef<Part> parts) {
    return b.getArrayAttr(llvm::map_to_vector(
        parts, [&](Part part) -> Attribute { return PartAttr::get(b.getContext(), part); }));
  };
  auto epilogue = EpilogueOp::create(b, types, inputs.tensors, attributeOf(inputs.parts),
                                     attributeOf(resultParts));
  const OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&epilogue.getRegion());
  while (block->getNumArguments() < inputs.values)
    block->addArgument(f32, b.getLoc());
  const FailureOr<Values> yielded = body(block->getArguments());
  YieldOp::create(b, yielded.value_or(Values()));
  eraseUnused(*block);
  if (failed(yielded) || failed(verify(epilogue)))
    return failure();
  return Values(epilogue.getResults());
}

Values BlockBuilder::applyRegion(ValueRange arguments) {
  IRMapping values;
  values.map(region.getArguments(), arguments);
  for (Operation &step : region.without_terminator())
    b.clone(step, values);
  return llvm::map_to_vector(region.back().getOperands(),
                             [&](Value value) { return values.lookup(value); });
}
