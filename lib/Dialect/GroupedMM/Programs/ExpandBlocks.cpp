//===- ExpandBlocks.cpp - A block of experts as its kernels' ops ----------===//
//
//   up          h = gather(x) @ w_up + bias_up, stored only for a backward pass; a = f(h)
//   down        y = a @ w_down + bias_down
//   dh          p = gather(dout) @ w_down^T; from it and h: dh, weight * a, and sums of p * a
//   dweights    <gather(dout), bias_down>, which the sums of p * a lack
//   dw_down     (weight * a)^T @ gather(dout)
//   dbias_down  weight^T @ gather(dout)
//   dw_up       gather(x)^T @ dh
//   dbias_up    ones^T @ dh
//   dx          dh @ w_up^T
//
//===----------------------------------------------------------------------===//

#include "Derivative.h"
#include "SplitOff.h"
#include "Views.h"
#include "gg/Dialect/GroupedMM/Fusion.h"
#include "gg/Dialect/GroupedMM/Programs.h"
#include "gg/Dialect/GroupedMM/Scalar.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_EXPANDBLOCKSPASS
#include "gg/Dialect/GroupedMM/Programs.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;
using Values = SmallVector<Value>;

namespace {

// A gather is repeated for each tile of columns, and cannot be shared between blocks. Past so many
// rows of an expert and columns of its weights, one sorted copy costs less. dout's serves twice.
constexpr int64_t kManyRows = 128, kWideForX = 2048, kWideForCodes = 1024, kWideForGradient = 1024;

RankedTensorType typeOf(Value value) { return cast<RankedTensorType>(value.getType()); }

/// What both passes are made of.
template <typename Op>
struct Expander {
  Expander(Op op, Value choices)
      : op(op), b(op.getLoc(), op), element(op.getX().getType().getElementType()),
        f32(b.getF32Type()), groups(op.getWDown().getType().getDimSize(0)),
        inner(op.getWDown().getType().getDimSize(1)), hidden(op.getWDown().getType().getDimSize(2)),
        arity(countValues(op.getPart())), columns(inner * arity),
        rows(typeOf(choices).hasStaticShape() ? typeOf(choices).getNumElements()
                                              : ShapedType::kDynamic) {}

  /// The ops that follow make a kernel of this name.
  void begin(StringRef kernel) { b.setLoc(NameLoc::get(b.getStringAttr(kernel), op.getLoc())); }
  RankedTensorType rowsOf(int64_t width, Type type) {
    return RankedTensorType::get({rows, width}, type);
  }

  /// `width` is that of the weights that will meet the rows.
  bool paysToSort(int64_t width, int64_t wide, Type stored, int64_t many = kManyRows) {
    const int64_t expected =
        ShapedType::isStatic(rows) ? rows : int64_t(op.getExpectedRows().value_or(kMaxExtent));
    // Rows that end within a vector take another instruction when they are gathered.
    const int64_t bytes = stored.getIntOrFloatBitWidth() / 8;
    return expected >= many * groups && width > wide && hidden * bytes % kVectorBytes == 0;
  }

  /// A row for each choice.
  Value sortRows(Value matrix, int64_t width, int64_t wide) {
    begin("sort");
    if (!paysToSort(width, wide, element))
      return GatherOp::create(b, rowsOf(hidden, element), matrix, tokens, 0);
    const Value column = tensor::ExpandShapeOp::create(b, rowsOf(1, b.getI32Type()), tokens,
                                                       ArrayRef<ReassociationIndices>{{0, 1}});
    return CombineOp::create(b, rowsOf(hidden, element), matrix, column, Value(), StringAttr());
  }

  Value multiply(StringRef kernel, Value lhs, Value rhs, Type type, Value bias = {}) {
    begin(kernel);
    auto product = MatmulOp::create(b, TypeRange(type), ValueRange{lhs, rhs});
    llvm::copy(ArrayRef{1, 1}, product.getProperties().operandSegmentSizes.begin());
    product.getOffsetsMutable().assign(offsets);
    product.setTail(Tail::Zero);
    if (bias)
      product.getBiasMutable().assign(bias);
    product.setExpectedRowsAttr(op.getExpectedRowsAttr());
    if (const DictionaryAttr configs = op.getConfigsAttr())
      product.setConfigAttr(configs.getAs<DictionaryAttr>(kernel));
    return product;
  }

  /// `count` tensors whose first dimension is that of `like`, and whose elements `body` computes.
  Values generate(StringRef kernel, RankedTensorType type, Value like, size_t count,
                  function_ref<Scalar(size_t, ValueRange)> body) {
    begin(kernel);
    Values empties;
    while (empties.size() < count)
      empties.push_back(buildEmpty(b, type, like, {0}));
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
  Scalar read(Value tensor, ValueRange position) {
    return {b, tensor::ExtractOp::create(b, tensor, position)};
  }

  /// An epilogue takes each parameter as a vector that repeats it.
  Values repeatParameters() {
    if (!op.getParameters())
      return {};
    return generate("parameters", RankedTensorType::get({rows}, f32), tokens,
                    op.getParameters().getType().getDimSize(0), [&](size_t number, ValueRange) {
                      return read(op.getParameters(),
                                  arith::ConstantIndexOp::create(b, int64_t(number)).getResult());
                    });
  }

  /// The inputs past `inputParts` are rows. `body` builds what is yielded, or fails.
  FailureOr<Values> finish(ValueRange inputs, SmallVector<Part> inputParts, TypeRange types,
                           ArrayRef<Part> resultParts,
                           function_ref<FailureOr<Values>(ValueRange)> body) {
    auto attributeOf = [&](ArrayRef<Part> parts) {
      return b.getArrayAttr(llvm::map_to_vector(
          parts, [&](Part part) -> Attribute { return PartAttr::get(b.getContext(), part); }));
    };
    inputParts.resize(inputs.size(), Part::Row);
    auto epilogue =
        EpilogueOp::create(b, types, inputs, attributeOf(inputParts), attributeOf(resultParts));
    const OpBuilder::InsertionGuard guard(b);
    Block *block = b.createBlock(&epilogue.getRegion());
    for (const Part part : inputParts)
      for (int value = 0; value < countValues(part); ++value)
        block->addArgument(f32, b.getLoc());
    const FailureOr<Values> yielded = body(block->getArguments());
    YieldOp::create(b, yielded.value_or(Values()));
    eraseUnused(*block);
    if (failed(yielded) || failed(verify(epilogue)))
      return failure();
    return Values(epilogue.getResults());
  }

  Values applyRegion(ValueRange arguments) {
    IRMapping values;
    values.map(op.getBody()->getArguments(), arguments);
    for (Operation &step : op.getBody()->without_terminator())
      b.clone(step, values);
    return llvm::map_to_vector(op.getBody()->back().getOperands(),
                               [&](Value value) { return values.lookup(value); });
  }

  Value combine(Value sorted, Value weights, Type type) {
    begin("combine");
    return CombineOp::create(b, type, sorted, positions, weights, StringAttr());
  }

  Op op;
  ImplicitLocOpBuilder b;
  const Type element, f32;
  const int64_t groups, inner, hidden;
  const int arity;
  const int64_t columns, rows;
  Value offsets, tokens, positions;
};

struct ForwardExpander : Expander<MoeOp> {
  explicit ForwardExpander(MoeOp op) : Expander(op, op.getIds()) {}

  LogicalResult run() {
    const bool keeps = !op.getKept().empty();
    const Type i32 = b.getI32Type();
    const Value x = round(op.getX(), op.getWUp(), Order::RowMajor);
    begin("route");
    auto route = RouteOp::create(b, RankedTensorType::get({groups}, i32),
                                 RankedTensorType::get({rows}, i32), typeOf(op.getIds()).clone(i32),
                                 keeps ? op.getKept()[4].getType() : Type(), op.getIds(),
                                 keeps ? Value(op.getWeights()) : Value(), Value(), StringAttr());
    offsets = route.getOffsets(), tokens = route.getTokens(), positions = route.getPositions();

    Values inputs = repeatParameters();
    const Value sorted = op.getFp8Tokens() ? sortCodes(x.getDefiningOp<DequantizeOp>())
                                           : sortRows(x, columns, kWideForX);
    inputs.insert(inputs.begin(),
                  multiply("up", sorted, op.getWUp(), rowsOf(columns, f32), op.getBiasUp()));
    SmallVector<Type> types = {rowsOf(inner, element)};
    SmallVector<Part> parts = {Part::Element};
    if (keeps)
      types.push_back(op.getKept()[0].getType()), parts.push_back(op.getPart());
    const FailureOr<Values> up =
        finish(inputs, {op.getPart()}, types, parts, [&](ValueRange given) {
          Values yielded = applyRegion(given);
          llvm::append_range(yielded, given.take_front(keeps ? arity : 0));
          return yielded;
        });
    if (failed(up))
      return failure();

    const Value y = multiply("down", round(up->front(), op.getWDown(), Order::ColumnMajor),
                             op.getWDown(), rowsOf(hidden, element), op.getBiasDown());
    Values results = {combine(y, op.getWeights(), op.getResult().getType())};
    if (keeps)
      results.push_back(up->back()), llvm::append_range(results, route->getResults());
    op->replaceAllUsesWith(results);
    return success();
  }

private:
  Value sortCodes(DequantizeOp x) {
    begin("sort");
    // Scales of FP4 keep the loaders busy as it is.
    auto weights = op.getWUp().getDefiningOp<DequantizeOp>();
    const bool folded =
        weights && getElementTypeOrSelf(weights.getData()).getIntOrFloatBitWidth() < 8;
    if (!paysToSort(columns, kWideForCodes, getElementTypeOrSelf(x.getData()),
                    folded ? kManyRows / 2 : kManyRows))
      return GatherOp::create(b, rowsOf(hidden, element), x, tokens, 0);
    const Value codes = GatherOp::create(b, rowsOf(hidden, getElementTypeOrSelf(x.getData())),
                                         x.getData(), tokens, 0);
    const auto type =
        rowsOf(x.getScale().getType().getDimSize(1), f32)
            .cloneWithEncoding(LayoutAttr::get(b.getContext(), Order::ColumnMajor, 4));
    const Value scales = GatherOp::create(b, type, x.getScale(), tokens, 0);
    return DequantizeOp::create(b, rowsOf(hidden, element), codes, scales, Value(), x.getBlock(),
                                false);
  }

  /// The rows as they meet these weights. Scales that are gathered are best read row by row, and
  /// others a K step at a time.
  Value round(Value values, Value weights, Order ofScales) {
    if (!op.getFp8Tokens())
      return values;
    begin("quantize");
    auto source = weights.getDefiningOp<DequantizeOp>();
    const bool fnuz = source && isa<Float8E4M3FNUZType>(getElementTypeOrSelf(source.getData()));
    const Type code = fnuz ? Type(b.getType<Float8E4M3FNUZType>()) : b.getType<Float8E4M3FNType>();
    const ArrayRef<int64_t> shape = typeOf(values).getShape();
    const int64_t block[] = {1, kPromotionDepth};
    const auto scales =
        RankedTensorType::get({shape[0], llvm::divideCeilSigned(shape[1], block[1])}, f32,
                              LayoutAttr::get(b.getContext(), ofScales, 4));
    auto made = QuantizeOp::create(b, RankedTensorType::get(shape, code), scales, values,
                                   ValueRange(), block, false, StringAttr());
    return DequantizeOp::create(b, RankedTensorType::get(shape, element), made.getData(),
                                made.getScale(), Value(), block, false);
  }
};

struct BackwardExpander : Expander<MoeBackwardOp> {
  explicit BackwardExpander(MoeBackwardOp op) : Expander(op, op.getKept()[3]) {
    offsets = op.getKept()[1], tokens = op.getKept()[2], positions = op.getKept()[3];
  }

  /// In an order in which each large temporary is soon given up.
  LogicalResult run() {
    douts = sortRows(op.getGradient(), inner, kWideForGradient);
    if (failed(throughActivation()))
      return failure();
    give("weights", [&](RankedTensorType type) { return ofWeights(type); });
    give("w_down",
         [&](RankedTensorType type) { return ofMatrices("dw_down", weighted, douts, type); });
    give("bias_down", [&](RankedTensorType type) {
      return ofBias("dbias_down", douts, type,
                    [&](Value row) { return read(op.getKept()[4], row); });
    });
    give("w_up", [&](RankedTensorType type) {
      return ofMatrices("dw_up", sortRows(op.getX(), columns, kWideForX), dh, type);
    });
    give("bias_up", [&](RankedTensorType type) {
      return ofBias("dbias_up", dh, type, [&](Value) {
        return Scalar{b, arith::ConstantOp::create(b, b.getF32FloatAttr(1))};
      });
    });
    give("x", [&](RankedTensorType type) {
      const Value dx = multiply("dx", dh, buildTranspose(b, op.getWUp()), rowsOf(hidden, element));
      return combine(dx, {}, type);
    });
    return success();
  }

private:
  void give(StringRef name, function_ref<Value(RankedTensorType)> build) {
    if (Value wanted = op.getGradientOf(name))
      wanted.replaceAllUsesWith(build(typeOf(wanted)));
  }

  /// The activation's value, and then the gradients of its arguments.
  FailureOr<Values> applyDerivative(ValueRange h, ValueRange parameters, Value gradient) {
    Values arguments(h);
    llvm::append_range(arguments, parameters);
    if (op.getDerived())
      arguments.push_back(gradient);
    Values values = applyRegion(arguments);
    if (op.getDerived())
      return values;
    const FailureOr<Values> slopes = differentiate(b, values.front(), gradient, h);
    if (failed(slopes))
      return failure();
    llvm::append_range(values, *slopes);
    return values;
  }

  /// Makes those that are needed of `dh`, `weighted` and `sums`.
  LogicalResult throughActivation() {
    SmallVector<Value *> made;
    SmallVector<Type> types;
    SmallVector<Part> parts;
    auto offer = [&](Value &result, ArrayRef<StringRef> users, Part part, Type type) {
      if (llvm::any_of(users, [&](StringRef name) { return bool(op.getGradientOf(name)); }))
        made.push_back(&result), parts.push_back(part), types.push_back(type);
    };
    offer(dh, {"x", "w_up", "bias_up"}, op.getPart(), rowsOf(columns, element));
    offer(weighted, {"w_down"}, Part::Element, rowsOf(inner, element));
    offer(sums, {"weights"}, Part::Sums,
          rowsOf(llvm::divideCeilSigned(inner, EpilogueOp::kSummedColumns), f32));
    if (made.empty())
      return success();

    const Values parameters = repeatParameters();
    const Value p = multiply("dh", douts, buildTranspose(b, op.getWDown()), rowsOf(inner, f32));
    Values inputs = {p, op.getKept()[0], op.getKept()[4]};
    inputs.append(parameters);
    const FailureOr<Values> results = finish(
        inputs, {Part::Element, op.getPart()}, types, parts,
        [&](ValueRange given) -> FailureOr<Values> {
          const Scalar product = {b, given[0]}, weight = {b, given[1 + arity]};
          const FailureOr<Values> values =
              applyDerivative(given.slice(1, arity), given.drop_front(2 + arity), product * weight);
          if (failed(values))
            return failure();
          Values yielded;
          for (const Value *result : made)
            if (result == &dh)
              llvm::append_range(yielded, llvm::drop_begin(*values));
            else
              yielded.push_back((result == &sums ? product : weight) * Scalar{b, values->front()});
          return yielded;
        });
    for (auto [result, value] : llvm::zip(made, results.value_or(Values())))
      *result = value;
    return results;
  }

  Value sumRows(Value partial, Type type) {
    begin("sum_rows");
    return SumRowsOp::create(b, type, partial, positions, StringAttr());
  }

  Value ofWeights(RankedTensorType type) {
    const Value bias = op.getBiasDown();
    if (!bias)
      return sumRows(sums, type);
    const Value lines =
        generate("bias_rows", RankedTensorType::get({groups, 1, hidden}, element), bias, 1,
                 [&](size_t, ValueRange at) { return read(bias, {at[0], at[2]}); })[0];
    const Value ofBias = multiply("dweights", douts, buildTranspose(b, lines), rowsOf(1, f32));
    const Value first = sumRows(sums, type.clone(f32)), second = sumRows(ofBias, type.clone(f32));
    return generate("add", type, positions, 1,
                    [&](size_t, ValueRange at) { return read(first, at) + read(second, at); })[0];
  }

  /// The kernel always writes rows, so for column-major weights it computes their transpose.
  Value ofMatrices(StringRef kernel, Value left, Value right, RankedTensorType type) {
    const auto layout = dyn_cast_or_null<LayoutAttr>(type.getEncoding());
    if (!layout || layout.getOrder() == Order::RowMajor)
      return multiply(kernel, buildTranspose(b, left), right, type);
    const auto swapped =
        RankedTensorType::get({groups, type.getDimSize(2), type.getDimSize(1)}, element,
                              LayoutAttr::get(b.getContext(), Order::RowMajor, layout.getAlign()));
    return buildTranspose(b, multiply(kernel, buildTranspose(b, right), left, swapped));
  }

  /// The sum of each group's rows, each times a factor.
  Value ofBias(StringRef kernel, Value sorted, RankedTensorType type,
               function_ref<Scalar(Value)> factor) {
    const Value factors = generate("factors", rowsOf(1, element), tokens, 1,
                                   [&](size_t, ValueRange at) { return factor(at[0]); })[0];
    const auto aligned =
        LayoutAttr::get(b.getContext(), Order::RowMajor, type.getElementTypeBitWidth() / 8);
    const Value total = multiply(
        kernel, buildTranspose(b, factors), sorted,
        RankedTensorType::get({groups, 1, type.getDimSize(1)}, type.getElementType(), aligned));
    return tensor::CollapseShapeOp::create(b, type, total,
                                           ArrayRef<ReassociationIndices>{{0, 1}, {2}});
  }

  /// The sorted rows of the result's gradient, and the results of the kernel `dh`.
  Value douts, dh, weighted, sums;
};

struct ExpandBlocks : grouped_mm::impl::ExpandBlocksPassBase<ExpandBlocks> {
  void runOnOperation() override {
    if (failed(expandBlocks(getOperation())))
      signalPassFailure();
  }
};

} // namespace

LogicalResult grouped_mm::expandBlocks(Operation *root) {
  const WalkResult walk = root->walk([](Operation *op) -> WalkResult {
    if (!isa<MoeOp, MoeBackwardOp>(op))
      return success();
    auto forward = dyn_cast<MoeOp>(op);
    if (failed(forward ? ForwardExpander(forward).run()
                       : BackwardExpander(cast<MoeBackwardOp>(op)).run()))
      return failure();
    op->erase();
    return success();
  });
  return failure(walk.wasInterrupted());
}
