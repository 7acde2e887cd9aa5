//===- Emitter.cpp - Building IR that reads like a kernel -----------------===//

#include "gg/Dialect/Tile/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace gg::tile;
using arith::CmpIPredicate;

template <typename Op>
static Int combine(Emitter &e, Value left, Term right) {
  return {e, e.createOrFold<Op>(left, Value(e(right)))};
}

static Bool compare(Emitter &e, CmpIPredicate predicate, Value left, Term right) {
  return {e, e.createOrFold<arith::CmpIOp>(predicate, left, Value(e(right)))};
}

Bool Bool::operator&(Value other) const {
  return {*emitter, emitter->createOrFold<arith::AndIOp>(Value(*this), other)};
}
Bool Bool::operator|(Value other) const {
  return {*emitter, emitter->createOrFold<arith::OrIOp>(Value(*this), other)};
}
Bool Bool::operator~() const {
  return {*emitter, emitter->createOrFold<arith::XOrIOp>(Value(*this), emitter->truth(true))};
}

Int Int::operator+(Term other) const { return combine<arith::AddIOp>(*emitter, *this, other); }
Int Int::operator-(Term other) const { return combine<arith::SubIOp>(*emitter, *this, other); }
Int Int::operator*(Term other) const { return combine<arith::MulIOp>(*emitter, *this, other); }
Int Int::operator/(Term other) const { return combine<arith::DivUIOp>(*emitter, *this, other); }
Int Int::operator%(Term other) const { return combine<arith::RemUIOp>(*emitter, *this, other); }
Int Int::operator^(Term other) const { return combine<arith::XOrIOp>(*emitter, *this, other); }
Int Int::min(Term other) const { return combine<arith::MinSIOp>(*emitter, *this, other); }
Int Int::max(Term other) const { return combine<arith::MaxSIOp>(*emitter, *this, other); }
Int Int::ceilDiv(Term other) const { return (*this + ((*emitter)(other)-1)) / other; }

Bool Int::operator<(Term other) const {
  return compare(*emitter, CmpIPredicate::slt, *this, other);
}
Bool Int::operator<=(Term other) const {
  return compare(*emitter, CmpIPredicate::sle, *this, other);
}
Bool Int::operator>(Term other) const {
  return compare(*emitter, CmpIPredicate::sgt, *this, other);
}
Bool Int::operator>=(Term other) const {
  return compare(*emitter, CmpIPredicate::sge, *this, other);
}
Bool Int::is(Term other) const { return compare(*emitter, CmpIPredicate::eq, *this, other); }

Int Emitter::operator()(Term term) {
  return {*this, term.value ? term.value : make<arith::ConstantIndexOp>(term.number).getResult()};
}

Bool Emitter::truth(bool value) { return {*this, make<arith::ConstantOp>(getBoolAttr(value))}; }

Value Emitter::integer(int64_t value, unsigned bits) {
  return make<arith::ConstantOp>(getIntegerAttr(getIntegerType(bits), value));
}

Value Emitter::number(Type type, double value) {
  const Type element = getElementTypeOrSelf(type);
  TypedAttr attribute = element.isInteger() ? TypedAttr(getIntegerAttr(element, int64_t(value)))
                                            : getFloatAttr(element, value);
  if (auto vector = dyn_cast<VectorType>(type))
    attribute = DenseElementsAttr::get(vector, Attribute(attribute));
  return make<arith::ConstantOp>(attribute);
}

Value Emitter::reinterpret(Value value, Type type) {
  auto asVector = [](Type any) {
    return isa<VectorType>(any) ? cast<VectorType>(any) : VectorType::get(1, any);
  };
  if (value.getType() == type)
    return value;
  if (!isa<VectorType>(value.getType()))
    value = make<vector::FromElementsOp>(asVector(value.getType()), value);
  value = make<vector::BitCastOp>(asVector(type), value);
  return isa<VectorType>(type) ? value : make<vector::ExtractOp>(value, 0);
}

Value Emitter::bitsAs(Value value, Type element) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return createOrFold<arith::BitcastOp>(vector ? vector.clone(element) : element, value);
}

Int Emitter::toWord(Value number) {
  return {*this, convert(bitsAs(number, getI32Type()), getIndexType())};
}

Value Emitter::toNumber(Int word) { return bitsAs(convert(word, getI32Type()), getF32Type()); }

Value Emitter::round(Value value, Type element) {
  const Type from = getElementTypeOrSelf(value);
  if (from == element)
    return value;
  auto shaped = dyn_cast<ShapedType>(value.getType());
  const Type type = shaped ? shaped.clone(element) : element;
  if (element.isF32())
    return make<arith::ExtFOp>(type, value);
  return make<arith::TruncFOp>(type, round(value, getF32Type()));
}

Value Emitter::convert(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().isIndex() || type.isIndex())
    return createOrFold<arith::IndexCastOp>(type, value);
  if (value.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return createOrFold<arith::ExtSIOp>(type, value);
  return createOrFold<arith::TruncIOp>(type, value);
}

Int Emitter::select(Value condition, Term yes, Term no) {
  const Value first = (*this)(yes), second = (*this)(no);
  return {*this, createOrFold<arith::SelectOp>(condition, first, second)};
}

Int Emitter::read(Value buffer, Term index) {
  return {*this, convert(make<memref::LoadOp>(buffer, Value((*this)(index))), getIndexType())};
}

Int Emitter::id(IdKind kind) { return {*this, make<IdOp>(kind)}; }

Int Emitter::shuffle(Term value, Term lane, bool uniform) {
  const Value source = (*this)(value), from = (*this)(lane);
  return {*this, make<ShuffleOp>(source, from, uniform)};
}

Int Emitter::runningSum(Int value, Int lane, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2)
    value = value + select(lane >= distance, shuffle(value, (lane - distance).max(0), false), 0);
  return value;
}

Value Emitter::splat(Value scalar, int length) {
  return createOrFold<vector::BroadcastOp>(VectorType::get(length, scalar.getType()), scalar);
}

Value Emitter::slice(Value vector, int first, int length) {
  SmallVector<std::pair<Value, int>> elements;
  for (int index = first; index < first + length; ++index)
    elements.emplace_back(vector, index);
  return gather(elements);
}

Value Emitter::join(ArrayRef<Value> vectors) {
  SmallVector<std::pair<Value, int>> elements;
  for (Value vector : vectors)
    for (int index = 0; index < cast<VectorType>(vector.getType()).getNumElements(); ++index)
      elements.emplace_back(vector, index);
  return gather(elements);
}

Value Emitter::gather(ArrayRef<std::pair<Value, int>> elements) {
  const Value first = elements.front().first, last = elements.back().first;
  auto type = cast<VectorType>(first.getType());
  if (last.getType() == type && llvm::all_of(elements, [&](const auto &element) {
        return element.first == first || element.first == last;
      })) {
    const auto mask = llvm::map_to_vector(elements, [&](const auto &element) -> int64_t {
      return element.second + (element.first == first ? 0 : type.getNumElements());
    });
    return createOrFold<vector::ShuffleOp>(first, last, mask);
  }
  const Values scalars = llvm::map_to_vector(elements, [&](const auto &element) {
    return createOrFold<vector::ExtractOp>(element.first, int64_t(element.second));
  });
  return make<vector::FromElementsOp>(
      VectorType::get(int64_t(scalars.size()), type.getElementType()), scalars);
}

void Emitter::fill(Region &region, TypeRange arguments, function_ref<void(ValueRange)> body) {
  const InsertionGuard guard(*this);
  const SmallVector<Location> locations(arguments.size(), getLoc());
  body(createBlock(&region, {}, arguments, locations)->getArguments());
}

void Emitter::cloneBody(Block &block, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block)
    if (!op.hasTrait<OpTrait::IsTerminator>())
      clone(op, mapping);
}

void Emitter::when(Value condition, function_ref<void()> then, function_ref<void()> otherwise) {
  if (const std::optional<int64_t> known = getConstantIntValue(condition)) {
    if (const function_ref<void()> taken = *known ? then : otherwise)
      taken();
    return;
  }
  auto op = make<scf::IfOp>(condition, bool(otherwise));
  const InsertionGuard guard(*this);
  setInsertionPoint(op.thenYield());
  then();
  if (otherwise) {
    setInsertionPoint(op.elseYield());
    otherwise();
  }
}

Values Emitter::choose(Value condition, function_ref<Values()> then,
                       function_ref<Values()> otherwise) {
  if (const std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? then() : otherwise();
  Region first;
  Values results;
  fill(first, {}, [&](ValueRange) { make<scf::YieldOp>(results = then()); });
  auto op = make<scf::IfOp>(ValueRange(results).getTypes(), condition, false, false);
  op.getThenRegion().takeBody(first);
  fill(op.getElseRegion(), {}, [&](ValueRange) { make<scf::YieldOp>(otherwise()); });
  return op.getResults();
}

void Emitter::branch(Value index, int count, function_ref<void(int)> body) {
  const auto cases = llvm::to_vector(llvm::seq<int64_t>(1, count));
  auto choice = make<scf::IndexSwitchOp>(TypeRange(), index, cases, cases.size());
  for (Region &region : choice->getRegions()) {
    fill(region, {}, [&](ValueRange) {
      body(int(region.getRegionNumber()));
      make<scf::YieldOp>();
    });
  }
}

void Emitter::loop(Term from, Term to, Term step, function_ref<void(Int)> body) {
  loop(from, to, step, {}, [&](Int index, ValueRange) {
    body(index);
    return Values();
  });
}

Values Emitter::loop(Term from, Term to, Term step, const Values &initial,
                     function_ref<Values(Int, ValueRange)> body) {
  const Value first = (*this)(from), end = (*this)(to), stride = (*this)(step);
  auto op = make<scf::ForOp>(first, end, stride, initial,
                             [](OpBuilder &, Location, Value, ValueRange) {});
  const InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  make<scf::YieldOp>(body((*this)(op.getInductionVar()), op.getRegionIterArgs()));
  return op.getResults();
}

Int Emitter::advance(Term from, Term to, Term step, function_ref<void(Int)> body) {
  Emitter &e = *this;
  const Type index = getIndexType();
  auto op = make<scf::WhileOp>(TypeRange(index), ValueRange{e(from)});
  fill(op.getBefore(), index, [&](ValueRange at) { make<scf::ConditionOp>(e(at[0]) < to, at); });
  fill(op.getAfter(), index, [&](ValueRange at) {
    body(e(at[0]));
    make<scf::YieldOp>(ValueRange{e(at[0]) + step});
  });
  return e(op.getResult(0));
}

void Emitter::repeat(function_ref<Values()> next, function_ref<void(ValueRange)> body) {
  Region before;
  Values made;
  fill(before, {}, [&](ValueRange) {
    made = next();
    make<scf::ConditionOp>(made.front(), ValueRange(made).drop_front());
  });
  const SmallVector<Type> types(ValueRange(made).drop_front().getTypes());
  auto op = make<scf::WhileOp>(TypeRange(types), ValueRange());
  op.getBefore().takeBody(before);
  fill(op.getAfter(), types, [&](ValueRange values) {
    body(values);
    make<scf::YieldOp>();
  });
}

void gg::tile::replace(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

SmallVector<LoadOp, 2> gg::tile::getLoads(Value operand) {
  if (auto trim = operand.getDefiningOp<TrimOp>())
    operand = trim.getValue();
  auto join = operand.getDefiningOp<JoinOp>();
  SmallVector<LoadOp, 2> loads;
  for (const Value part :
       join && !join.getInterleaved() ? Values(join->getOperands()) : Values{operand})
    if (!loads.emplace_back(part.getDefiningOp<LoadOp>()))
      return {};
  return loads;
}

void gg::tile::removeDeadCode(KernelOp kernel) {
  kernel->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != kernel && isOpTriviallyDead(op))
      op->erase();
  });
}

LogicalResult
gg::tile::forEachKernel(Operation *root,
                        function_ref<LogicalResult(KernelOp, const gg::Config &)> rewrite) {
  for (KernelOp kernel : collect<KernelOp>(root))
    if (kernel.getConfig() && failed(rewrite(kernel, kernel.getChoices())))
      return failure();
  return success();
}
