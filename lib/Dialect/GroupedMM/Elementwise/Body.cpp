//===- Body.cpp - A loop nest's scalar ops, on whole runs -----------------===//

#include "Body.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace gg::grouped_mm;
using arith::CmpIPredicate;

namespace {

/// If an index is the loop's own plus a constant, that constant.
std::optional<int64_t> findOffset(Value index, int loop) {
  if (auto own = index.getDefiningOp<linalg::IndexOp>())
    return int(own.getDim()) == loop ? std::optional(0) : std::nullopt;
  if (auto sum = index.getDefiningOp<arith::AddIOp>())
    for (const int side : {0, 1})
      if (findOffset(sum.getOperand(side), loop) == 0)
        return getConstantIntValue(sum.getOperand(1 - side));
  return std::nullopt;
}

/// How many elements one access can take for an extract from an argument, if a run's elements are
/// adjacent there. `varies` tells the values that differ within a run.
std::optional<int> findPiece(tensor::ExtractOp op, int loop, function_ref<bool(Value)> varies) {
  if (getConstant(op.getTensor()) || llvm::count_if(op.getIndices(), varies) != 1)
    return std::nullopt;
  const std::optional<int64_t> offset =
      findOffset(op.getIndices()[getContiguousDim(op.getTensor())], loop);
  if (!offset)
    return std::nullopt;
  return int(std::gcd<uint64_t, uint64_t>(getAlignedLength(op.getTensor()), *offset));
}

class BodyEmitter {
public:
  BodyEmitter(RowKernel &e, MutableArrayRef<Item> items)
      : e(e), items(items), loop(items.front().run.loop), length(items.front().run.length) {}

  void emit(Operation *op) {
    e.setLoc(op->getLoc());
    if (op->getNumResults() == 1 && getConstant(op->getResult(0)))
      return;
    if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      return emitExtract(extract);
    for (Item &item : items) {
      if (const Value special = translate(op, item))
        item.held.map(op->getResult(0), special);
      else
        clone(op, item);
    }
  }

private:
  Type shapedLike(Value run, Type element) {
    return isa<VectorType>(run.getType()) ? VectorType::get(length, element) : element;
  }
  Value widen(Value index) { return e.createOrFold<arith::IndexCastUIOp>(e.getI64Type(), index); }

  /// The ops whose meaning depends on a type that a lane holds as another; null for the rest.
  Value translate(Operation *op, Item &item) {
    auto input = [&] { return item.held.lookup(op->getOperand(0)); };
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](linalg::IndexOp index) { return emitIndex(item.run, int(index.getDim())); })
        .Case([&](tensor::DimOp dim) {
          const int64_t index = *dim.getConstantIndex();
          const int64_t known = dim.getSource().getType().getDimSize(index);
          return ShapedType::isStatic(known) ? e.integer(known, 64)
                                             : widen(e.size(dim.getSource(), int(index)));
        })
        .Case([&](arith::ConstantOp constant) -> Value {
          const Type held = getHeldType(constant.getType());
          if (held == constant.getType())
            return nullptr;
          auto number = dyn_cast<FloatAttr>(constant.getValue());
          const APInt bits = number ? number.getValue().bitcastToAPInt().zext(8)
                                    : cast<IntegerAttr>(constant.getValue()).getValue();
          return e.make<arith::ConstantOp>(e.getIntegerAttr(held, bits));
        })
        .Case<arith::IndexCastOp, arith::IndexCastUIOp>([&](auto cast) {
          return resize(input(), getHeldType(cast.getType()), isa<arith::IndexCastOp>(op));
        })
        .Case([&](arith::ExtFOp extend) {
          const Type from = extend.getIn().getType();
          return isNarrow(from) ? decode(input(), from, extend.getType()) : nullptr;
        })
        .Default(Value());
  }

  Value emitIndex(const Run &run, int dim) {
    const Value first = widen(run.at[dim]);
    if (dim != loop || length == 1)
      return first;
    const auto steps = llvm::to_vector(llvm::seq<int64_t>(length));
    return e.make<arith::AddIOp>(e.splat(first, length),
                                 e.make<arith::ConstantOp>(e.getI64VectorAttr(steps)));
  }

  Value resize(Value value, Type element, bool withSign) {
    const unsigned from = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
    const Type type = shapedLike(value, element);
    if (from == element.getIntOrFloatBitWidth())
      return value;
    if (from > element.getIntOrFloatBitWidth())
      return e.make<arith::TruncIOp>(type, value);
    return withSign ? Value(e.make<arith::ExtSIOp>(type, value))
                    : Value(e.make<arith::ExtUIOp>(type, value));
  }

  Value decode(Value bytes, Type from, Type to) {
    const int count = isa<VectorType>(bytes.getType()) ? length : 1;
    // Each byte of FP4 gives two values, of which the second is zero here.
    const int spread = 8 / int(from.getIntOrFloatBitWidth());
    const Value all = e.make<gg::tile::DecodeOp>(VectorType::get(count * spread, e.getF32Type()),
                                                 toVector(e, bytes, count), from);
    const Value values = count == 1
                             ? elementOf(e, all, 0)
                             : e.gather(llvm::map_to_vector(llvm::seq(count), [&](int index) {
                                 return std::pair(all, index * spread);
                               }));
    if (to.getIntOrFloatBitWidth() > 32)
      return e.make<arith::ExtFOp>(shapedLike(values, to), values);
    return e.round(values, to);
  }

  /// The op works on vectors if any operand is one.
  void clone(Operation *op, Item &item) {
    Operation *copy = e.insert(op->cloneWithoutRegions(item.held));
    const bool vector = llvm::any_of(copy->getOperandTypes(), llvm::IsaPred<VectorType>);
    const OpBuilder::InsertionGuard guard(e);
    e.setInsertionPoint(copy);
    if (vector)
      for (OpOperand &operand : copy->getOpOperands())
        operand.set(toVector(e, operand.get(), length));
    for (Value result : copy->getResults()) {
      const Type held = getHeldType(result.getType());
      result.setType(vector ? VectorType::get(length, held) : held);
    }
    // Unrolled, a sum has several of its loads in flight.
    if (isa<scf::ForOp>(op))
      copy->setAttr(gg::tile::kUnrollAttribute, e.getUnitAttr());
    for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions()))
      for (Block &block : from)
        cloneBlock(block, to, item);
  }

  void cloneBlock(Block &block, Region &region, Item &item) {
    const auto types = llvm::map_to_vector(block.getArgumentTypes(), getHeldType);
    e.fill(region, types, [&](ValueRange arguments) {
      item.held.map(block.getArguments(), arguments);
      for (Operation &op : block)
        BodyEmitter(e, item).emit(&op);
    });
  }

  /// Where one element of an extract lies.
  struct Place {
    Values indices;
    Bool inside;
  };

  Place findPlace(tensor::ExtractOp op, Item &item, int step) {
    const RankedTensorType type = op.getTensor().getType();
    Place place = {{}, e.truth(true)};
    for (auto [dim, index] : llvm::enumerate(op.getIndices())) {
      const Value at = elementOf(e, item.held.lookup(index), step);
      const Value size = type.isDynamicDim(dim) ? widen(e.size(op.getTensor(), int(dim)))
                                                : e.integer(type.getDimSize(dim), 64);
      place.inside = place.inside & e.createOrFold<arith::CmpIOp>(CmpIPredicate::ult, at, size);
      place.indices.push_back(e.convert(at, e.getIndexType()));
    }
    return place;
  }

  Value loadGuarded(Value tensor, Place place) {
    if (!getConstant(tensor))
      return loadAdjacent(e, tensor, place.indices, 1, 1, place.inside);
    for (Value &index : place.indices)
      index = e.select(place.inside, index, 0);
    const Value value = loadConstant(e, tensor, place.indices);
    return e.createOrFold<arith::SelectOp>(place.inside, value, e.number(value.getType(), 0));
  }

  /// LLVM waits for a load within the branch that guards it. So the usual case, in which everything
  /// is within bounds, has one branch for all loads.
  void emitExtract(tensor::ExtractOp op) {
    const Value tensor = op.getTensor();
    auto varies = [&](Value index) {
      return isa<VectorType>(items.front().held.lookup(index).getType());
    };
    const int count = llvm::any_of(op.getIndices(), varies) ? length : 1;
    const std::optional<int> piece = findPiece(op, loop, varies);
    auto loadEach = [&](bool guarded) {
      return llvm::map_to_vector(items, [&](Item &item) {
        if (piece && !guarded)
          return loadAdjacent(e, tensor, findPlace(op, item, 0).indices, count, *piece,
                              e.truth(true));
        return fromElements(e, llvm::map_to_vector(llvm::seq(count), [&](int step) {
                              const Place place = findPlace(op, item, step);
                              return loadGuarded(
                                  tensor, {place.indices, guarded ? place.inside : e.truth(true)});
                            }));
      });
    };
    Bool allInside = e.truth(!getConstant(tensor) && items.size() * count > 1);
    for (Item &item : items)
      for (int step = 0; step < count; step += piece ? count - 1 : 1)
        allInside = allInside & findPlace(op, item, step).inside;
    const Values loaded =
        e.choose(allInside, [&] { return loadEach(false); }, [&] { return loadEach(true); });
    for (auto [item, value] : llvm::zip(items, loaded))
      item.held.map(op.getResult(), value);
  }

  RowKernel &e;
  const MutableArrayRef<Item> items;
  const int loop, length;
};

} // namespace

bool gg::grouped_mm::hasControlFlow(const LoopNest &nest) {
  return llvm::any_of(nest.steps, [](Operation *op) { return op->getNumRegions() != 0; });
}

int gg::grouped_mm::limitRunByExtracts(const LoopNest &nest, int loop) {
  DenseSet<Value> varying;
  auto varies = [&](Value value) { return varying.contains(value); };
  for (const Access &read : nest.reads)
    if (read.map.isFunctionOfDim(loop))
      varying.insert(read.element);
  int limit = INT_MAX;
  for (Operation *op : nest.steps) {
    auto index = dyn_cast<linalg::IndexOp>(op);
    if (index ? int(index.getDim()) != loop : llvm::none_of(op->getOperands(), varies))
      continue;
    varying.insert_range(op->getResults());
    if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      const std::optional<int> piece = findPiece(extract, loop, varies);
      limit = std::min(limit, piece ? *piece * kMostPieces : 1);
    }
  }
  return limit;
}

void gg::grouped_mm::emitBody(RowKernel &e, const LoopNest &nest, MutableArrayRef<Item> items) {
  BodyEmitter emitter(e, items);
  auto isOutside = [&](Operation *op) { return op->getParentOp() != nest.op; };
  for (Operation *op : llvm::make_filter_range(nest.steps, isOutside))
    emitter.emit(op);
  for (Item &item : items)
    for (auto [argument, operand] : nest.scalars)
      item.held.map(argument, item.held.lookup(operand));
  for (Operation *op : llvm::make_filter_range(nest.steps, std::not_fn(isOutside)))
    emitter.emit(op);
  e.setLoc(nest.op->getLoc());
}
