//===- BuildEpilogue.cpp - A chain of ops as an epilogue ------------------===//

#include "BuildEpilogue.h"

#include "gg/Dialect/GroupedMM/Fusion.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// Of the ops beside the chain, such as a cast and a broadcast of a vector, that are inlined too.
constexpr int kMaxDepth = 4;

/// An element of a tensor, or a scalar.
struct Access {
  Value value;
  /// From the epilogue's position to the tensor's.
  AffineMap map;
  /// Which column of a pair, where positions have both.
  std::optional<int> half;

  std::tuple<Value, AffineMap, int> key() const { return {value, map, half.value_or(-1)}; }
};

bool isStorable(Type type) { return isa<BFloat16Type, Float16Type, Float32Type>(type); }

bool isScalarMath(Operation *op) {
  const StringRef dialect = op->getName().getDialectNamespace();
  return (dialect == "arith" || dialect == "math") && op->getNumResults() == 1 &&
         op->getResult(0).getType().isIntOrFloat();
}

/// Front ends leave such ops around a constant: casts, roots and broadcasts.
bool followsFromConstants(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (!op || depth > kMaxDepth)
    return false;
  linalg::LinalgOp structured = asElementwise(op);
  if (!structured && !isScalarMath(op))
    return matchPattern(op, m_Constant());
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    return (structured && structured.isDpsInit(&operand)) ||
           followsFromConstants(operand.get(), depth + 1);
  });
}

class Inliner {
public:
  Inliner(OpBuilder &outside, const Chain &chain, Value product)
      : outside(outside), b(chain.matmul.getLoc(), outside.getContext()), chain(chain),
        product(product), identity(b.getMultiDimIdentityMap(chain.matmul.getType().getRank())) {
    b.setInsertionPointToStart(body.get());
    addInput(product, chain.pairing());
  }

  EpilogueOp run() {
    const SmallVector<Value> results = chain.results();
    SmallVector<Attribute> resultParts;
    SmallVector<Value> yielded;
    for (const Value result : results) {
      const bool paired = chain.isPaired(result);
      resultParts.push_back(
          PartAttr::get(b.getContext(), paired ? chain.pairing() : Part::Element));
      for (int half = 0; half <= int(paired); ++half) {
        Value value = read({result, identity, paired ? std::optional(half) : std::nullopt}, 0);
        if (!value || !isStorable(value.getType()))
          return nullptr;
        yielded.push_back(widen(value));
      }
    }
    YieldOp::create(b, yielded);
    auto epilogue = EpilogueOp::create(outside, b.getLoc(), ValueRange(results).getTypes(), inputs,
                                       b.getArrayAttr(parts), b.getArrayAttr(resultParts));
    epilogue.getRegion().push_back(body.release());
    return epilogue;
  }

private:
  Value widen(Value value) {
    return value.getType().isF32() ? value : arith::ExtFOp::create(b, b.getF32Type(), value);
  }

  /// The number of its first argument.
  unsigned addInput(Value tensor, Part part) {
    const auto [found, added] = arguments.try_emplace({tensor, part}, body->getNumArguments());
    if (added) {
      inputs.push_back(tensor);
      parts.push_back(PartAttr::get(b.getContext(), part));
      for (int value = 0; value < countValues(part); ++value)
        body->addArgument(b.getF32Type(), tensor.getLoc());
    }
    return found->second;
  }

  Value readInput(Value tensor, Part part, std::optional<int> half = std::nullopt) {
    const Type element = getElementTypeOrSelf(tensor);
    if (!isStorable(element))
      return nullptr;
    const Value value = body->getArgument(addInput(tensor, part) + half.value_or(0));
    return element.isF32() ? value : arith::TruncFOp::create(b, element, value);
  }

  /// A value that only the launch tells becomes a vector that repeats it for each row.
  Value readScalar(Value value) {
    if (!isStorable(getElementTypeOrSelf(value)))
      return nullptr;
    Value &vector = repeated[value];
    if (!vector) {
      const Location at = value.getLoc();
      if (isa<TensorType>(value.getType()))
        value = tensor::ExtractOp::create(outside, at, value, ValueRange());
      const Value rows = chain.sizeOf(outside, chain.matmul, identity.getNumDims() - 2);
      vector = tensor::SplatOp::create(outside, at, value, ArrayRef(getAsOpFoldResult(rows)));
    }
    return readInput(vector, Part::Row);
  }

  Value readStored(const Access &access) {
    if (access.map.getNumResults() == 0)
      return readScalar(access.value);
    if (access.map == identity)
      return readInput(access.value, access.half ? chain.pairing() : Part::Element, access.half);
    const unsigned rank = identity.getNumDims();
    const AffineExpr last = access.map.getResults().back();
    if (access.map.getNumResults() > 1 &&
        !(rank == 3 && access.map.getNumResults() == 2 && access.map.getDimPosition(0) == 0))
      return nullptr;
    if (last == identity.getResult(rank - 2))
      return readInput(access.value, Part::Row);
    return last == identity.getResult(rank - 1) && !access.half
               ? readInput(access.value, Part::Column)
               : nullptr;
  }

  Value readConstant(Value value) {
    TypedAttr constant;
    if (!matchPattern(value, m_Constant(&constant)))
      return nullptr;
    if (auto splat = dyn_cast<SplatElementsAttr>(constant))
      constant = dyn_cast<TypedAttr>(splat.getSplatValue<Attribute>());
    return isa_and_present<FloatAttr, IntegerAttr>(constant)
               ? arith::ConstantOp::create(b, constant)
               : Value();
  }

  /// Copies the op's body, and so learns all of its results.
  Value readComputed(linalg::LinalgOp op, const Access &access, int depth) {
    IRMapping scalars;
    auto map = [&](Value inner, const Access &source) {
      const Value value = read(source, depth);
      if (value)
        scalars.map(inner, value);
      return value != nullptr;
    };
    for (auto [operand, argument] :
         llvm::zip(op.getOpOperandsMatchingBBargs(), op.getBlock()->getArguments()))
      if (!argument.use_empty() &&
          !map(argument, {operand->get(), op.getMatchingIndexingMap(operand).compose(access.map),
                          access.half}))
        return nullptr;
    for (Operation &step : *op.getBlock()) {
      for (const Value operand : step.getOperands())
        if (!scalars.contains(operand) && !map(operand, {operand, identity.getSubMap({}), {}}))
          return nullptr;
      if (&step != op.getBlock()->getTerminator())
        b.clone(step, scalars);
    }
    for (auto [result, value] : llvm::zip(op->getResults(), op.getBlock()->back().getOperands()))
      known[Access{result, access.map, access.half}.key()] = scalars.lookup(value);
    return known[access.key()];
  }

  Value readScalarOp(Operation *op, const Access &access, int depth) {
    IRMapping scalars;
    for (const Value operand : op->getOperands()) {
      const Value value = read({operand, access.map, access.half}, depth);
      if (!value)
        return nullptr;
      scalars.map(operand, value);
    }
    return b.clone(*op, scalars)->getResult(0);
  }

  Value readAnew(const Access &access, int depth) {
    Operation *op = access.value.getDefiningOp();
    if (op == chain.matmul)
      return readInput(product, chain.pairing(), access.half);
    if (const auto slice = chain.slices.find(op); slice != chain.slices.end())
      return read({op->getOperand(0), identity, slice->second}, depth);
    if (chain.ops.contains(op))
      return readComputed(cast<linalg::LinalgOp>(op), access, depth);
    if (const Value constant = readConstant(access.value))
      return constant;
    const bool cheap = followsFromConstants(access.value, depth);
    if (cheap && isScalarMath(op))
      return readScalarOp(op, access, depth + 1);
    // An op that has other users stays, so its work is not done twice, unless it has none.
    if (linalg::LinalgOp producer = asElementwise(op);
        producer && depth < kMaxDepth &&
        (cheap || op->hasOneUse() || llvm::hasSingleElement(*producer.getBlock())))
      if (const Value value = readComputed(producer, access, depth + 1))
        return value;
    return readStored(access);
  }

  /// Null if an epilogue cannot have it.
  Value read(const Access &access, int depth) {
    if (const auto found = known.find(access.key()); found != known.end())
      return found->second;
    const Value value = readAnew(access, depth);
    return known[access.key()] = value;
  }

  OpBuilder &outside;
  ImplicitLocOpBuilder b;
  const Chain &chain;
  const Value product;
  const AffineMap identity;

  std::unique_ptr<Block> body = std::make_unique<Block>();
  SmallVector<Value> inputs;
  SmallVector<Attribute> parts;
  DenseMap<std::pair<Value, Part>, unsigned> arguments;
  DenseMap<Value, Value> repeated;
  DenseMap<std::tuple<Value, AffineMap, int>, Value> known;
};

} // namespace

EpilogueOp gg::grouped_mm::buildEpilogue(OpBuilder &b, const Chain &chain, Value product) {
  return Inliner(b, chain, product).run();
}
