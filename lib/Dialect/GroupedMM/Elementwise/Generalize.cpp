//===- Generalize.cpp - Ops on tensors as parallel generics ---------------===//
//
// Upstream's rewrites of these ops keep reductions, or make affine ops and in-place updates, none
// of which an elementwise kernel takes. Here each op says how to compute one element of its result.
//
//===----------------------------------------------------------------------===//

#include "gg/Dialect/GroupedMM/Elementwise.h"

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gg::grouped_mm;
using arith::CmpIPredicate;

namespace {

using Values = SmallVector<Value>;

RankedTensorType typeOf(Value tensor) { return cast<RankedTensorType>(tensor.getType()); }

/// Whether a generic can read an operand through this map.
bool isPlain(AffineMap map) {
  return llvm::all_of(map.getResults(), llvm::IsaPred<AffineDimExpr, AffineConstantExpr>);
}

bool hasElementwiseMeaning(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics())
    return false;
  // Each result has one element for each iteration of the parallel loops.
  SmallVector<unsigned> reduced;
  op.getReductionDims(reduced);
  return llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
    const AffineMap map = op.getMatchingIndexingMap(&init);
    return map.isProjectedPermutation() && map.getNumResults() == op.getNumParallelLoops() &&
           llvm::none_of(reduced, [&](unsigned loop) { return map.isFunctionOfDim(loop); });
  });
}

class Generalizer {
public:
  Generalizer(RewriterBase &rewriter, Operation *op) : b(rewriter), op(op), loc(op->getLoc()) {}

  /// The results that replace the op's; none, and nothing built, if there is no way.
  Values run() {
    if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
      return from(softmax);
    if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      return hasElementwiseMeaning(structured) ? fromStructured(structured) : Values();
    if (isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
        OpTrait::hasElementwiseMappableTraits(op))
      return fromElementwise();
    return TypeSwitch<Operation *, Values>(op)
        .Case<arith::ConstantOp, GatherOp, tensor::CollapseShapeOp, tensor::ConcatOp,
              tensor::ExpandShapeOp, tensor::ExtractSliceOp, tensor::FromElementsOp,
              tensor::GenerateOp, tensor::InsertOp, tensor::InsertSliceOp, tensor::PadOp,
              tensor::ReshapeOp, tensor::SplatOp>([&](auto known) { return from(known); })
        .Default(Values());
  }

private:
  template <typename Op, typename... Arguments>
  Value make(Arguments &&...arguments) {
    return b.createOrFold<Op>(loc, std::forward<Arguments>(arguments)...);
  }
  Value index(int64_t number) { return arith::ConstantIndexOp::create(b, loc, number); }
  Value index(OpFoldResult known) { return getValueOrCreateConstantIndexOp(b, loc, known); }
  Value sizeOf(Value tensor, int64_t dim) {
    return index(tensor::getMixedSize(b, loc, tensor, dim));
  }
  Value extract(Value tensor, ValueRange at) {
    return tensor::ExtractOp::create(b, loc, tensor, at);
  }
  /// Whether `0 <= at < size`.
  Value within(Value at, Value size) { return make<arith::CmpIOp>(CmpIPredicate::ult, at, size); }
  Value truth() { return arith::ConstantOp::create(b, loc, b.getBoolAttr(true)); }

  Values inlineBody(Block &body, IRMapping &mapping) {
    for (Operation &step : body.without_terminator())
      b.clone(step, mapping);
    return llvm::map_to_vector(body.getTerminator()->getOperands(),
                               [&](Value value) { return mapping.lookupOrDefault(value); });
  }
  Value inlineBody(Block &body, ValueRange arguments) {
    IRMapping mapping;
    mapping.map(body.getArguments(), arguments);
    return inlineBody(body, mapping).front();
  }

  /// A generic of these types, which have one shape. `size` is asked for its dynamic dimensions,
  /// and `body` is given an element's indices and the inputs' elements.
  Values build(TypeRange types, function_ref<Value(int64_t dim)> size, ValueRange inputs,
               SmallVector<AffineMap> maps, function_ref<Values(Values, ValueRange)> body) {
    const int64_t rank = cast<RankedTensorType>(types.front()).getRank();
    Values inits;
    for (const Type type : types) {
      Values sizes;
      for (const int64_t dim : llvm::seq(rank))
        if (cast<RankedTensorType>(type).isDynamicDim(dim))
          sizes.push_back(size(dim));
      inits.push_back(tensor::EmptyOp::create(b, loc, type, sizes));
      maps.push_back(b.getMultiDimIdentityMap(rank));
    }
    auto generic = linalg::GenericOp::create(b, loc, types, inputs, inits, maps,
                                             SmallVector(rank, utils::IteratorType::parallel),
                                             [](OpBuilder &, Location, ValueRange) {});
    const OpBuilder::InsertionGuard guard(b);
    Block *block = generic.getBody();
    b.setInsertionPointToStart(block);
    const Values at = llvm::map_to_vector(llvm::seq(rank), [&](int64_t dim) -> Value {
      return linalg::IndexOp::create(b, loc, dim);
    });
    linalg::YieldOp::create(b, loc, body(at, block->getArguments().take_front(inputs.size())));
    for (Operation &step : llvm::make_early_inc_range(llvm::reverse(*block)))
      if (isOpTriviallyDead(&step))
        b.eraseOp(&step);
    return generic.getResults();
  }

  /// The op's one result, element by element.
  Values generate(function_ref<Value(int64_t dim)> size, function_ref<Value(Values)> element) {
    return build(op->getResultTypes(), size, {}, {},
                 [&](const Values &at, ValueRange) { return Values{element(at)}; });
  }

  /// The same, of an op that changes some elements of `old`.
  Values update(Value old, function_ref<Value(Values, Value)> element) {
    return build(
        op->getResultTypes(), [&](int64_t dim) { return sizeOf(old, dim); }, old,
        {b.getMultiDimIdentityMap(typeOf(old).getRank())},
        [&](const Values &at, ValueRange in) { return Values{element(at, in[0])}; });
  }

  Value dynamicSize(ValueRange sizes, int64_t dim) {
    return sizes[typeOf(op->getResult(0)).getDynamicDimIndex(dim)];
  }

  Values fromElementwise() {
    const auto tensors = llvm::filter_to_vector(
        op->getOperands(), [](Value operand) { return isa<TensorType>(operand.getType()); });
    const AffineMap identity = b.getMultiDimIdentityMap(typeOf(tensors[0]).getRank());
    return build(
        op->getResultTypes(), [&](int64_t dim) { return sizeOf(tensors[0], dim); }, tensors,
        SmallVector(tensors.size(), identity),
        [&](const Values &, ValueRange in) {
          IRMapping mapping;
          mapping.map(tensors, in);
          Operation *scalar = b.clone(*op, mapping);
          for (Value result : scalar->getResults())
            result.setType(getElementTypeOrSelf(result));
          return Values(scalar->getResults());
        });
  }

  /// One generic for each map that the results have.
  Values fromStructured(linalg::LinalgOp structured) {
    Values results(op->getNumResults());
    auto mapOf = [&](size_t result) {
      return structured.getIndexingMapMatchingResult(op->getResult(result));
    };
    for (const size_t first : llvm::seq(results.size())) {
      if (results[first])
        continue;
      const auto alike = llvm::filter_to_vector(
          llvm::seq(results.size()), [&](size_t other) { return mapOf(other) == mapOf(first); });
      for (auto [result, value] : llvm::zip(alike, fromStructured(structured, mapOf(first), alike)))
        results[result] = value;
    }
    return results;
  }

  Values fromStructured(linalg::LinalgOp structured, AffineMap resultMap, ArrayRef<size_t> wanted) {
    SmallVector<unsigned> reduced;
    structured.getReductionDims(reduced);
    const AffineMap toLoops = inverseAndBroadcastProjectedPermutation(resultMap);
    // The new generic's inputs are the operands that no reduced loop moves through.
    SmallVector<OpOperand *> fixed;
    Values inputs;
    SmallVector<AffineMap> maps;
    for (OpOperand &operand : op->getOpOperands()) {
      const AffineMap map = structured.getMatchingIndexingMap(&operand);
      const bool unread = structured.isDpsInit(&operand) &&
                          !structured.payloadUsesValueFromOperand(&operand) && reduced.empty();
      if (isa<TensorType>(operand.get().getType()) && isPlain(map) && !unread &&
          llvm::none_of(reduced, [&](unsigned loop) { return map.isFunctionOfDim(loop); })) {
        fixed.push_back(&operand);
        inputs.push_back(operand.get());
        maps.push_back(map.compose(toLoops));
      }
    }
    const Values extents = llvm::map_to_vector(reduced, [&](unsigned loop) {
      Value tensor;
      unsigned dim = 0;
      // The verifier has found that some dimension is as long as each loop.
      const AffineExpr own = b.getAffineDimExpr(loop);
      for (OpOperand &operand : op->getOpOperands())
        if (const auto found = structured.getMatchingIndexingMap(&operand).getResultPosition(own))
          std::tie(tensor, dim) = std::pair(operand.get(), *found);
      return sizeOf(tensor, dim);
    });

    const Value shaped = structured.getDpsInits()[wanted.front()];
    const auto types =
        llvm::map_to_vector(wanted, [&](size_t result) { return op->getResult(result).getType(); });
    auto size = [&](int64_t dim) { return sizeOf(shaped, dim); };
    return build(types, size, inputs, maps, [&](const Values &at, ValueRange in) {
      IRMapping mapping;
      for (auto [operand, element] : llvm::zip(fixed, in))
        mapping.map(structured.getMatchingBlockArgument(operand), element);
      Values loops(structured.getNumLoops());
      for (auto [dim, own] : llvm::enumerate(at))
        loops[resultMap.getDimPosition(dim)] = own;
      const Values all = reduced.empty() ? iterate(structured, mapping, loops)
                                         : reduce(structured, mapping, loops, reduced, extents);
      return llvm::map_to_vector(wanted, [&](size_t result) { return all[result]; });
    });
  }

  Values reduce(linalg::LinalgOp structured, IRMapping &mapping, Values &loops,
                ArrayRef<unsigned> reduced, ValueRange extents) {
    const Block::BlockArgListType sums = structured.getRegionOutputArgs();
    const Values initial =
        llvm::map_to_vector(sums, [&](Value sum) { return mapping.lookup(sum); });
    const Values zeros(reduced.size(), index(0)), ones(reduced.size(), index(1));
    auto step = [&](OpBuilder &, Location, ValueRange at, ValueRange sofar) -> scf::ValueVector {
      for (auto [loop, own] : llvm::zip(reduced, at))
        loops[loop] = own;
      mapping.map(sums, sofar);
      return iterate(structured, mapping, loops);
    };
    return scf::buildLoopNest(b, loc, zeros, extents, ones, initial, step).results;
  }

  /// One iteration of the op. It extracts the elements that `mapping` does not hold.
  Values iterate(linalg::LinalgOp structured, IRMapping &mapping, ValueRange loops) {
    for (OpOperand &operand : op->getOpOperands()) {
      const Value element = structured.getMatchingBlockArgument(&operand);
      if (mapping.contains(element) || element.use_empty())
        continue;
      const Values at = llvm::map_to_vector(
          structured.getMatchingIndexingMap(&operand).getResults(), [&](AffineExpr expression) {
            return affine::expandAffineExpr(b, loc, expression, loops, {});
          });
      mapping.map(element, isa<TensorType>(operand.get().getType()) ? extract(operand.get(), at)
                                                                    : operand.get());
    }
    Values yielded = inlineBody(*structured.getBlock(), mapping);
    structured.getBlock()->walk([&](linalg::IndexOp old) {
      const Value copy = mapping.lookup(old.getResult());
      llvm::replace(yielded, copy, loops[old.getDim()]);
      b.replaceOp(copy.getDefiningOp(), loops[old.getDim()]);
    });
    return yielded;
  }

  /// Upstream writes it as fills and generics, of which the last is already of the right kind.
  Values from(linalg::SoftmaxOp softmax) {
    Operation *before = op->getPrevNode();
    const Values results = softmax.decomposeOperation(b).value_or(Values());
    const auto made = llvm::make_range(
        before ? std::next(before->getIterator()) : op->getBlock()->begin(), op->getIterator());
    for (Operation &part : llvm::make_early_inc_range(made))
      if (isa<linalg::LinalgOp>(part) && !isGeneralized(&part))
        (void)generalize(b, &part);
    return results;
  }

  Values from(arith::ConstantOp constant) {
    if (auto splat = dyn_cast<SplatElementsAttr>(constant.getValue()))
      return generate(nullptr, [&](const Values &) {
        return arith::ConstantOp::create(b, loc, splat.getSplatValue<TypedAttr>());
      });
    // A copy within the body is no tensor of the program's own.
    return generate(nullptr,
                    [&](const Values &at) { return extract(b.clone(*op)->getResult(0), at); });
  }

  Values from(tensor::SplatOp splat) {
    return generate([&](int64_t dim) { return dynamicSize(splat.getDynamicSizes(), dim); },
                    [&](const Values &) { return splat.getInput(); });
  }

  Values from(tensor::GenerateOp generator) {
    return generate([&](int64_t dim) { return dynamicSize(generator.getDynamicExtents(), dim); },
                    [&](const Values &at) { return inlineBody(generator.getBody().front(), at); });
  }

  Values from(tensor::FromElementsOp list) {
    if (list.getElements().empty())
      return {tensor::EmptyOp::create(b, loc, list.getType(), ValueRange())};
    return generate(nullptr, [&](const Values &at) {
      const Value flat =
          flatten(at, [&](int64_t dim) { return index(list.getType().getDimSize(dim)); });
      Value chosen = list.getElements().front();
      for (auto [place, element] : llvm::drop_begin(llvm::enumerate(list.getElements()))) {
        const Value here = make<arith::CmpIOp>(CmpIPredicate::eq, flat, index(int64_t(place)));
        chosen = make<arith::SelectOp>(here, element, chosen);
      }
      return chosen;
    });
  }

  Values from(GatherOp gather) {
    const auto along = int64_t(gather.getDim());
    auto size = [&](int64_t dim) {
      return dim == along ? sizeOf(gather.getRows(), 0) : sizeOf(gather.getSource(), dim);
    };
    const AffineMap rows = AffineMap::get(gather.getType().getRank(), 0, b.getAffineDimExpr(along));
    return build(op->getResultTypes(), size, gather.getRows(), {rows},
                 [&](Values at, ValueRange in) {
                   at[along] = make<arith::IndexCastOp>(b.getIndexType(), in[0]);
                   return Values{extract(gather.getSource(), at)};
                 });
  }

  Values from(tensor::ExtractSliceOp slice) {
    const llvm::SmallBitVector dropped = slice.getDroppedDims();
    const auto kept = llvm::filter_to_vector(llvm::seq<unsigned>(dropped.size()),
                                             [&](unsigned dim) { return !dropped[dim]; });
    auto size = [&](int64_t dim) { return index(slice.getMixedSizes()[kept[dim]]); };
    return generate(size, [&](const Values &at) {
      Values source = getValueOrCreateConstantIndexOp(b, loc, slice.getMixedOffsets());
      for (auto [own, dim] : llvm::zip(at, kept))
        source[dim] = make<arith::AddIOp>(
            make<arith::MulIOp>(own, index(slice.getMixedStrides()[dim])), source[dim]);
      return extract(slice.getSource(), source);
    });
  }

  Values from(tensor::InsertSliceOp slice) {
    const llvm::SmallBitVector dropped = slice.getDroppedDims();
    return update(slice.getDest(), [&](const Values &at, Value old) {
      Value inside = truth();
      Values source;
      for (auto [dim, own] : llvm::enumerate(at)) {
        const Value distance = make<arith::SubIOp>(own, index(slice.getMixedOffsets()[dim]));
        const Value stride = index(slice.getMixedStrides()[dim]);
        const Value step = make<arith::DivSIOp>(distance, stride);
        const Value exact =
            make<arith::CmpIOp>(CmpIPredicate::eq, make<arith::MulIOp>(step, stride), distance);
        inside = make<arith::AndIOp>(make<arith::AndIOp>(inside, exact),
                                     within(step, index(slice.getMixedSizes()[dim])));
        if (!dropped[dim])
          source.push_back(step);
      }
      return make<arith::SelectOp>(inside, extract(slice.getSource(), source), old);
    });
  }

  Values from(tensor::InsertOp insert) {
    return update(insert.getDest(), [&](const Values &at, Value old) {
      Value here = truth();
      for (auto [own, wanted] : llvm::zip(at, insert.getIndices()))
        here = make<arith::AndIOp>(here, make<arith::CmpIOp>(CmpIPredicate::eq, own, wanted));
      return make<arith::SelectOp>(here, insert.getScalar(), old);
    });
  }

  Values from(tensor::PadOp pad) {
    auto low = [&](int64_t dim) { return index(pad.getMixedLowPad()[dim]); };
    auto size = [&](int64_t dim) {
      return make<arith::AddIOp>(make<arith::AddIOp>(sizeOf(pad.getSource(), dim), low(dim)),
                                 index(pad.getMixedHighPad()[dim]));
    };
    return generate(size, [&](const Values &at) {
      Value inside = truth();
      Values source;
      for (auto [dim, own] : llvm::enumerate(at)) {
        source.push_back(make<arith::AddIOp>(own, make<arith::SubIOp>(index(0), low(dim))));
        inside = make<arith::AndIOp>(inside, within(source.back(), sizeOf(pad.getSource(), dim)));
      }
      const Value padding = inlineBody(pad.getRegion().front(), at);
      return make<arith::SelectOp>(inside, extract(pad.getSource(), source), padding);
    });
  }

  Values from(tensor::ConcatOp concat) {
    const auto along = int64_t(concat.getDim());
    auto size = [&](int64_t dim) {
      Value sum = sizeOf(concat.getInputs().front(), dim);
      for (const Value input : concat.getInputs().drop_front())
        sum = dim == along ? make<arith::AddIOp>(sum, sizeOf(input, dim)) : sum;
      return sum;
    };
    return generate(size, [&](Values at) {
      const Value own = at[along];
      Value back = index(0), chosen;
      for (const Value input : concat.getInputs()) {
        at[along] = make<arith::AddIOp>(own, back);
        const Value element = extract(input, at), length = sizeOf(input, along);
        chosen =
            chosen ? make<arith::SelectOp>(within(at[along], length), element, chosen) : element;
        back = make<arith::SubIOp>(back, length);
      }
      return chosen;
    });
  }

  Value flatten(ValueRange at, function_ref<Value(int64_t dim)> size) {
    Value flat = index(0);
    for (auto [dim, own] : llvm::enumerate(at))
      flat = dim == 0 ? own : make<arith::AddIOp>(make<arith::MulIOp>(flat, size(dim)), own);
    return flat;
  }

  /// The indices along these dimensions of `tensor` that `flat` counts through.
  void unflatten(Value flat, Value tensor, ArrayRef<int64_t> dims, Values &at) {
    for (const int64_t dim : llvm::reverse(dims)) {
      const Value size = sizeOf(tensor, dim);
      at[dim] = dim == dims.front() ? flat : make<arith::RemUIOp>(flat, size);
      flat = make<arith::DivUIOp>(flat, size);
    }
  }

  Values from(tensor::CollapseShapeOp collapse) {
    const Value source = collapse.getSrc();
    const SmallVector<ReassociationIndices> groups = collapse.getReassociationIndices();
    auto size = [&](int64_t dim) {
      Value product = index(1);
      for (const int64_t part : groups[dim])
        product = make<arith::MulIOp>(product, sizeOf(source, part));
      return product;
    };
    return generate(size, [&](const Values &at) {
      Values from(typeOf(source).getRank(), index(0));
      for (auto [own, group] : llvm::zip(at, groups))
        unflatten(own, source, group, from);
      return extract(source, from);
    });
  }

  Values from(tensor::ExpandShapeOp expand) {
    auto size = [&](int64_t dim) { return index(expand.getMixedOutputShape()[dim]); };
    return generate(size, [&](const Values &at) {
      Values from;
      for (const ReassociationIndices &group : expand.getReassociationIndices())
        from.push_back(flatten(ArrayRef(at).slice(group.front(), group.size()),
                               [&](int64_t dim) { return size(group[dim]); }));
      return extract(expand.getSrc(), from);
    });
  }

  /// Only the kernel could read a shape that is not in the type.
  Values from(tensor::ReshapeOp reshape) {
    const Value source = reshape.getSource();
    const RankedTensorType type = typeOf(reshape);
    auto shape = reshape.getShape().getDefiningOp<tensor::FromElementsOp>();
    if (!type.hasStaticShape() && !shape)
      return {};
    auto size = [&](int64_t dim) {
      if (!type.isDynamicDim(dim))
        return index(type.getDimSize(dim));
      return getValueOrCreateCastToIndexLike(b, loc, b.getIndexType(), shape.getElements()[dim]);
    };
    return generate(size, [&](const Values &at) {
      Values from(typeOf(source).getRank());
      unflatten(flatten(at, size), source, llvm::to_vector(llvm::seq<int64_t>(from.size())), from);
      return extract(source, from);
    });
  }

  RewriterBase &b;
  Operation *const op;
  const Location loc;
};

} // namespace

bool gg::grouped_mm::isGeneralized(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic && generic.hasPureTensorSemantics() && generic.getNumReductionLoops() == 0 &&
         llvm::all_of(generic.getIndexingMapsArray(), isPlain) &&
         llvm::all_of(generic.getDpsInitsMutable(), [&](OpOperand &init) {
           return generic.getMatchingIndexingMap(&init).isIdentity();
         });
}

LogicalResult gg::grouped_mm::generalize(RewriterBase &rewriter, Operation *op) {
  if (op->getNumResults() == 0 ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>) ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>))
    return failure();
  const OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  const Values results = Generalizer(rewriter, op).run();
  if (results.empty())
    return failure();
  rewriter.replaceOp(op, results);
  return success();
}
