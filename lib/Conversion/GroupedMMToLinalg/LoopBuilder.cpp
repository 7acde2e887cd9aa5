//===- LoopBuilder.cpp - Loops and scalars on tensors, in few words -------===//

#include "LoopBuilder.h"

#include "gg/Dialect/GroupedMM/Shapes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::arith;
using namespace gg::portable;

namespace {

template <typename IntegerOp, typename FloatOp = IntegerOp>
Scalar apply(const Scalar &left, Value right) {
  return {left.b, isa<FloatType>(right.getType())
                      ? FloatOp::create(*left.b, left.value, right).getResult()
                      : IntegerOp::create(*left.b, left.value, right).getResult()};
}

Scalar compare(const Scalar &left, Value right, CmpIPredicate integers, CmpFPredicate floats) {
  return {left.b, isa<FloatType>(right.getType())
                      ? CmpFOp::create(*left.b, floats, left.value, right).getResult()
                      : CmpIOp::create(*left.b, integers, left.value, right).getResult()};
}

} // namespace

Scalar Scalar::operator+(Value other) const { return apply<AddIOp, AddFOp>(*this, other); }
Scalar Scalar::operator-(Value other) const { return apply<SubIOp, SubFOp>(*this, other); }
Scalar Scalar::operator*(Value other) const { return apply<MulIOp, MulFOp>(*this, other); }
Scalar Scalar::operator/(Value other) const { return apply<DivUIOp, DivFOp>(*this, other); }
Scalar Scalar::operator%(Value other) const { return apply<RemUIOp>(*this, other); }
Scalar Scalar::operator&(Value other) const { return apply<AndIOp>(*this, other); }
Scalar Scalar::operator|(Value other) const { return apply<OrIOp>(*this, other); }
Scalar Scalar::min(Value other) const { return apply<MinSIOp, MinimumFOp>(*this, other); }
Scalar Scalar::max(Value other) const { return apply<MaxSIOp, MaximumFOp>(*this, other); }

Scalar Scalar::operator<(Value other) const {
  return compare(*this, other, CmpIPredicate::slt, CmpFPredicate::OLT);
}

Scalar Scalar::operator<=(Value other) const {
  return compare(*this, other, CmpIPredicate::sle, CmpFPredicate::OLE);
}

Scalar Scalar::is(Value other) const {
  return compare(*this, other, CmpIPredicate::eq, CmpFPredicate::OEQ);
}

Scalar Scalar::indexes(Value end) const {
  return {b, CmpIOp::create(*b, CmpIPredicate::ult, value, end)};
}

Scalar Scalar::ceilDiv(int64_t divisor) const {
  const Scalar sum = *this + ConstantIndexOp::create(*b, divisor - 1);
  return sum / ConstantIndexOp::create(*b, divisor);
}

Scalar Scalar::select(Value ifTrue, Value ifFalse) const {
  return {b, b->createOrFold<SelectOp>(value, ifTrue, ifFalse)};
}

Scalar LoopBuilder::operator()(int64_t index) {
  return {this, ConstantIndexOp::create(*this, index)};
}

Scalar LoopBuilder::number(double f32) {
  return {this, ConstantOp::create(*this, getF32FloatAttr(float(f32)))};
}

Scalar LoopBuilder::truth(bool condition) {
  return {this, ConstantOp::create(*this, getBoolAttr(condition))};
}

Value LoopBuilder::zero(Type element) {
  auto type = cast<FloatType>(element);
  return ConstantFloatOp::create(
      *this, type, APFloat(type.getFloatSemantics(), APInt::getZero(type.getWidth())));
}

Scalar LoopBuilder::widen(Value element) {
  if (element.getType().isInteger())
    return {this, IndexCastOp::create(*this, getIndexType(), element)};
  const bool wide = element.getType().isF32() || element.getType().isIndex();
  return {this, wide ? element : ExtFOp::create(*this, getF32Type(), element)};
}

Value LoopBuilder::narrow(Value scalar, Type element) {
  if (scalar.getType() == element)
    return scalar;
  if (element.isInteger())
    return IndexCastOp::create(*this, element, scalar);
  return TruncFOp::create(*this, element, scalar);
}

Scalar LoopBuilder::size(Value tensor, int64_t dim) {
  auto type = cast<ShapedType>(tensor.getType());
  dim += dim < 0 ? type.getRank() : 0;
  return type.isDynamicDim(dim) ? (*this)(tensor::DimOp::create(*this, tensor, dim))
                                : (*this)(type.getDimSize(dim));
}

Value LoopBuilder::element(Value tensor, ArrayRef<Scalar> at) {
  return tensor::ExtractOp::create(*this, tensor, llvm::to_vector_of<Value>(at));
}

Value LoopBuilder::write(Value scalar, Value tensor, ArrayRef<Scalar> at) {
  return tensor::InsertOp::create(*this, narrow(scalar, getElementTypeOrSelf(tensor)), tensor,
                                  llvm::to_vector_of<Value>(at));
}

Values LoopBuilder::when(Value condition, function_ref<Values()> then, ValueRange otherwise) {
  auto choice = scf::IfOp::create(*this, otherwise.getTypes(), condition, /*withElseRegion=*/true);
  const InsertionGuard guard(*this);
  setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(*this, then());
  setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(*this, otherwise);
  return choice.getResults();
}

Scalar LoopBuilder::when(Value condition, function_ref<Value()> then, Value otherwise) {
  return {this, when(condition, [&] { return Values{then()}; }, ValueRange(otherwise)).front()};
}

Values LoopBuilder::loop(Value from, Value to, ValueRange start,
                         function_ref<Values(Scalar, ValueRange)> step) {
  auto loop = scf::ForOp::create(*this, from, to, (*this)(1).value, start);
  const InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(*this, step({this, loop.getInductionVar()}, loop.getRegionIterArgs()));
  return loop.getResults();
}

Scalar LoopBuilder::reduce(Value from, Value to, Value start,
                           function_ref<Value(Scalar, Scalar)> step) {
  return {this, loop(from, to, start, [&](Scalar index, ValueRange sofar) {
                  return Values{step(index, {this, sofar.front()})};
                }).front()};
}

Value LoopBuilder::empty(ArrayRef<OpFoldResult> sizes, Type element) {
  return tensor::EmptyOp::create(*this, sizes, element);
}

Value LoopBuilder::emptyLike(Value result) {
  return tensor::EmptyOp::create(*this, result.getType(),
                                 *grouped_mm::buildDynamicSizes(*this, cast<OpResult>(result)));
}

Value LoopBuilder::fill(Value tensor, Value scalar) {
  return linalg::FillOp::create(*this, narrow(scalar, getElementTypeOrSelf(tensor)), tensor)
      .getResult(0);
}

Value LoopBuilder::map(ValueRange inputs, Value into,
                       function_ref<Value(const Position &, ValueRange)> body) {
  auto type = cast<RankedTensorType>(into.getType());
  const SmallVector<AffineMap> maps(inputs.size() + 1, getMultiDimIdentityMap(type.getRank()));
  const SmallVector<utils::IteratorType> loops(type.getRank(), utils::IteratorType::parallel);
  auto fillBody = [&](OpBuilder &inside, Location, ValueRange elements) {
    const InsertionGuard guard(*this);
    setInsertionPointToStart(inside.getInsertionBlock());
    Position at;
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      at.push_back({this, linalg::IndexOp::create(*this, dim)});
    linalg::YieldOp::create(*this, narrow(body(at, elements), type.getElementType()));
  };
  return linalg::GenericOp::create(*this, type, inputs, into, maps, loops, fillBody).getResult(0);
}

Value LoopBuilder::generate(Value into, function_ref<Value(const Position &)> body) {
  return map({}, into, [&](const Position &at, ValueRange) { return body(at); });
}
