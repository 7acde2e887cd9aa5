//===- Shapes.cpp - The sizes that a function leaves open -----------------===//
//
// Each dimension and each index is a variable, and each op relates some of them. One open variable
// after another gets its default, and the relations settle whatever follows from it.
//
//===----------------------------------------------------------------------===//

#include "Shapes.h"

#include "Groups.h"
#include "Scalars.h"
#include "gg/Dialect/GroupedMM/RowOps.h"
#include "gg/Runtime/Offsets.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using namespace gg::trial;
using namespace gg::grouped_mm;
using std::to_string;

namespace {

constexpr int64_t kDefaultRows = 512, kDefaultGroups = 8, kDefaultSize = 128;

using Variable = unsigned;
using Variables = SmallVector<Variable>;
using Function = std::function<int64_t(At)>;

int rankOf(Value tensor) { return int(cast<ShapedType>(tensor.getType()).getRank()); }

/// The route that makes an op's offsets, or null.
RouteOp findRoute(const Division &division) {
  return division.divider ? skipReshapes(division.divider).getDefiningOp<RouteOp>() : nullptr;
}

class Solver {
public:
  /// A key below the rank is a dimension, a letter is a symbol of the op, and -1 is a scalar.
  Variable of(Value value, int key) {
    const auto [entry, fresh] = variables.try_emplace({value, key}, 0);
    if (fresh)
      entry->second = add();
    return entry->second;
  }
  Variable constant(int64_t value) {
    const Variable variable = add();
    relations.push_back({variable, {}, [=](At) { return value; }, Kind::Defines});
    return variable;
  }

  void equate(Variable a, Variable b) { classes.join(a, b); }
  void derive(Variable target, Variables inputs, Function function) {
    relations.push_back({target, std::move(inputs), std::move(function), Kind::Defines});
  }
  /// `part` is `whole` over `block`, rounded up.
  void divide(Variable part, Variable whole, int64_t block) {
    if (block == 1)
      return equate(part, whole);
    derive(part, {whole}, [=](At x) { return llvm::divideCeilSigned(x[0], block); });
    relations.push_back({whole, {part}, [=](At x) { return x[0] * block; }, Kind::Guesses});
  }
  void multiply(Variable whole, const Variables &parts) {
    if (parts.size() == 1)
      return equate(whole, parts[0]);
    derive(whole, parts, countElements);
    for (const size_t part : llvm::seq(parts.size())) {
      Variables others = parts;
      others.erase(others.begin() + part);
      others.push_back(whole);
      auto quotient = [](At x) {
        return x.back() / std::max<int64_t>(countElements(x.drop_back()), 1);
      };
      relations.push_back({parts[part], others, quotient, Kind::Guesses});
    }
  }

  // All relations must be in place before any of these.

  std::optional<int64_t> find(Variable variable) const {
    const auto found = known.find(classes.findLeader(variable));
    return found == known.end() ? std::nullopt : std::optional(found->second);
  }
  /// Sets a variable that is open, and that no other defines. Says whether it did.
  bool offer(Variable variable, int64_t value) {
    const bool defined = llvm::any_of(relations, [&](const Relation &relation) {
      return relation.kind == Kind::Defines &&
             classes.findLeader(relation.target) == classes.findLeader(variable);
    });
    return !defined && force(variable, value);
  }
  bool force(Variable variable, int64_t value) {
    if (!known.try_emplace(classes.findLeader(variable), value).second)
      return false;
    settle(false);
    return true;
  }
  /// With `guessing`, it also takes a relation backwards where that may have several answers.
  void settle(bool guessing) {
    while (apply(Kind::Defines) || (guessing && apply(Kind::Guesses))) {
    }
  }
  /// Two values that one variable should have, if there are any.
  std::optional<std::pair<int64_t, int64_t>> findConflict() const {
    for (const Relation &relation : relations)
      if (const std::optional<int64_t> value = evaluate(relation);
          value && relation.kind == Kind::Defines && value != find(relation.target))
        return std::pair(*value, *find(relation.target));
    return std::nullopt;
  }

private:
  enum class Kind { Defines, Guesses };
  struct Relation {
    Variable target;
    Variables inputs;
    Function function;
    Kind kind;
  };

  Variable add() {
    classes.grow(++count);
    return count - 1;
  }
  std::optional<int64_t> evaluate(const Relation &relation) const {
    Position values;
    for (const Variable input : relation.inputs) {
      const std::optional<int64_t> value = find(input);
      if (!value)
        return std::nullopt;
      values.push_back(*value);
    }
    return relation.function(values);
  }
  /// It makes only one guess, whose consequences come before the next.
  bool apply(Kind kind) {
    const size_t before = known.size();
    for (const Relation &relation : relations) {
      if (relation.kind != kind || find(relation.target))
        continue;
      if (const std::optional<int64_t> value = evaluate(relation))
        known[classes.findLeader(relation.target)] = *value;
      if (kind == Kind::Guesses && known.size() > before)
        break;
    }
    return known.size() > before;
  }

  DenseMap<std::pair<Value, int>, Variable> variables;
  unsigned count = 0;
  llvm::IntEqClasses classes;
  std::vector<Relation> relations;
  DenseMap<Variable, int64_t> known;
};

class Chooser {
public:
  Chooser(Block &body, const Choices &choices) : body(body), choices(choices) {
    llvm::append_range(tensors, body.getArguments());
    for (Operation &op : body)
      llvm::append_range(tensors, op.getResults());
    llvm::erase_if(tensors, [](Value value) { return !isa<RankedTensorType>(value.getType()); });
    for (const Value tensor : tensors)
      for (auto [index, size] : llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
        if (const Variable own = dim(tensor, int(index)); ShapedType::isStatic(size))
          solver.equate(own, solver.constant(size));
    for (Operation &op : body)
      relate(&op);
    solver.settle(false);
  }

  Result<Shapes> run() {
    GG_TRY(followFlags());
    solver.settle(true);
    chooseRows();
    for (Operation &op : body)
      chooseSpares(&op);
    for (const bool forced : {false, true})
      for (const Value argument : body.getArguments())
        for (const Variable variable : dims(argument))
          if (forced ? solver.force(variable, kDefaultSize) : solver.offer(variable, kDefaultSize))
            solver.settle(true);
    // Only the result that it is given tells an amax its number of parts.
    for (AmaxOp op : body.getOps<AmaxOp>())
      solver.offer(dim(op.getResult(), -1), 3);
    solver.settle(true);
    if (const auto conflict = solver.findConflict())
      return invalidArgument("found no sizes that suit all ops: one length is both " +
                             to_string(conflict->first) + " and " + to_string(conflict->second));

    Shapes shapes;
    for (const Value tensor : tensors) {
      Position &shape = shapes[tensor];
      for (const Variable variable : dims(tensor))
        if (shape.emplace_back(solver.find(variable).value_or(-1)) < 0)
          return invalidArgument("a tensor has a size that is negative, or depends on data");
    }
    return shapes;
  }

private:
  /// Counted from the last if negative.
  Variable dim(Value tensor, int index) {
    return solver.of(tensor, index < 0 ? rankOf(tensor) + index : index);
  }
  Variables dims(Value tensor) {
    if (!isa<RankedTensorType>(tensor.getType()))
      return {};
    return llvm::map_to_vector(llvm::seq(rankOf(tensor)),
                               [&](int index) { return dim(tensor, index); });
  }
  Variable symbol(Operation *op, char letter) { return solver.of(op->getResult(0), letter); }
  Variable scalar(OpFoldResult index) {
    const std::optional<int64_t> known = getConstantIntValue(index);
    return known ? solver.constant(*known) : solver.of(cast<Value>(index), -1);
  }
  void equate(const Variables &some, const Variables &others) {
    for (auto [one, other] : llvm::zip(some, others))
      solver.equate(one, other);
  }
  void equate(Value tensor, ArrayRef<OpFoldResult> sizes) {
    equate(dims(tensor),
           llvm::map_to_vector(sizes, [&](OpFoldResult size) { return scalar(size); }));
  }
  void equateDynamic(Value tensor, ValueRange sizes) {
    equate(tensor, getMixedValues(cast<ShapedType>(tensor.getType()).getShape(), sizes,
                                  tensor.getContext()));
  }
  void sum(Variable target, Variables terms) {
    solver.derive(target, std::move(terms),
                  [](At x) { return std::accumulate(x.begin(), x.end(), int64_t(0)); });
  }
  /// The sizes of a slice, without those that its type drops.
  template <typename Op>
  void equateSlice(Value slice, Op op) {
    SmallVector<OpFoldResult> sizes;
    const llvm::SmallBitVector dropped = op.getDroppedDims();
    for (auto [index, size] : llvm::enumerate(op.getMixedSizes()))
      if (!dropped[index])
        sizes.push_back(size);
    equate(slice, sizes);
  }
  void regroup(Value merged, Value split, ArrayRef<ReassociationIndices> groups) {
    for (auto [index, group] : llvm::enumerate(groups))
      solver.multiply(dim(merged, int(index)), llvm::map_to_vector(group, [&](int64_t part) {
                        return dim(split, int(part));
                      }));
  }

  void relate(Operation *any) {
    if (auto filled = dyn_cast<DestinationStyleOpInterface>(any))
      for (auto [result, init] : llvm::zip(any->getResults(), filled.getDpsInits()))
        equate(dims(result), dims(init));
    TypeSwitch<Operation *>(any)
        .Case<MatmulOp, DequantizeOp, EpilogueOp, GatherOp, RouteOp, ScatterOp, linalg::LinalgOp,
              tensor::ConcatOp, tensor::PadOp>([&](auto op) { relateOp(op); })
        .Case([&](tensor::DimOp op) {
          if (const std::optional<int64_t> index = op.getConstantIndex())
            solver.equate(scalar(op.getResult()), dim(op.getSource(), int(*index)));
        })
        .Case([&](linalg::SoftmaxOp op) { equate(dims(op.getInput()), dims(op.getOutput())); })
        .Case([&](tensor::EmptyOp op) { equate(op.getResult(), op.getMixedSizes()); })
        .Case([&](tensor::SplatOp op) { equateDynamic(op, op.getDynamicSizes()); })
        .Case([&](tensor::GenerateOp op) { equateDynamic(op, op.getDynamicExtents()); })
        .Case<tensor::CastOp, tensor::BitcastOp>(
            [&](auto op) { equate(dims(op), dims(op.getSource())); })
        .Case([&](tensor::ExtractSliceOp op) { equateSlice(op, op); })
        .Case([&](tensor::InsertSliceOp op) { equateSlice(op.getSource(), op); })
        .Case([&](tensor::CollapseShapeOp op) {
          regroup(op, op.getSrc(), op.getReassociationIndices());
        })
        .Case([&](tensor::ExpandShapeOp op) { relateOp(op); })
        .Case([&](tensor::ReshapeOp op) {
          if (auto sizes = op.getShape().getDefiningOp<tensor::FromElementsOp>())
            equate(op.getResult(), getAsOpFoldResult(sizes.getElements()));
          solver.multiply(symbol(op, 'E'), dims(op.getSource()));
          solver.multiply(symbol(op, 'E'), dims(op));
        })
        .Default([&](Operation *op) { isRowOp(op) ? relateRows(op) : relateArithmetic(op); });
  }

  void relateArithmetic(Operation *op) {
    if (op->getNumResults() != 1 || !op->hasTrait<OpTrait::Elementwise>())
      return;
    const Value result = op->getResult(0);
    for (const Value operand : op->getOperands())
      equate(dims(result), dims(operand));
    if (!result.getType().isIntOrIndex())
      return;
    const Variables inputs =
        llvm::map_to_vector(op->getOperands(), [&](Value operand) { return scalar(operand); });
    if (isa<arith::MulIOp>(op))
      return solver.multiply(scalar(result), inputs);
    if (const Step step = stepFor(*op); step.apply)
      solver.derive(scalar(result), inputs, [step](At x) {
        return int64_t(
            step(llvm::map_to_vector(x, [](int64_t one) { return Bound::exactly(one); })).low);
      });
  }

  void relateOp(linalg::LinalgOp op) {
    for (OpOperand &operand : op->getOpOperands())
      for (auto [own, index] :
           llvm::zip(dims(operand.get()), op.getMatchingIndexingMap(&operand).getResults()))
        if (auto loop = dyn_cast<AffineDimExpr>(index); loop && op->getNumResults() > 0)
          solver.equate(own, symbol(op, char('A' + loop.getPosition())));
  }

  void relateOp(tensor::ExpandShapeOp op) {
    equate(op.getResult(), op.getMixedOutputShape());
    // A computed size says how the parts follow from the whole, so the whole must stay free.
    for (auto [index, group] : llvm::enumerate(op.getReassociationIndices())) {
      const auto dynamic = llvm::filter_to_vector(
          group, [&](int64_t part) { return op.getType().isDynamicDim(part); });
      int64_t factor = 1;
      for (const int64_t part : group)
        factor *= op.getType().isDynamicDim(part) ? 1 : op.getType().getDimSize(part);
      const Variable whole = dim(op.getSrc(), int(index));
      if (dynamic.size() == 1 && factor == 1)
        solver.equate(whole, dim(op, int(dynamic[0])));
      else
        solver.multiply(
            whole, llvm::map_to_vector(group, [&](int64_t part) { return dim(op, int(part)); }));
    }
  }

  void relateOp(tensor::ConcatOp op) {
    for (const int index : llvm::seq(rankOf(op))) {
      const Variables parts =
          llvm::map_to_vector(op.getInputs(), [&](Value input) { return dim(input, index); });
      if (index == int(op.getDim()))
        sum(dim(op, index), parts);
      else
        equate(Variables(parts.size(), dim(op, index)), parts);
    }
  }

  void relateOp(tensor::PadOp op) {
    for (const int index : llvm::seq(rankOf(op)))
      if (op.getStaticLow()[index] == 0 && op.getStaticHigh()[index] == 0)
        solver.equate(dim(op, index), dim(op.getSource(), index));
      else
        sum(dim(op, index), {dim(op.getSource(), index), scalar(op.getMixedLowPad()[index]),
                             scalar(op.getMixedHighPad()[index])});
  }

  void relateOp(MatmulOp op) {
    for (const Operand &tensor : op.getNamedTensors())
      for (auto [own, letter] : llvm::zip(dims(tensor.value), tensor.symbols))
        solver.equate(own, symbol(op, letter));
    if (op.getAccumulate())
      equate(dims(op), dims(op.getAccumulate()));
    if (op.getStaticOffsets())
      solver.equate(symbol(op, 'G'), solver.constant(int64_t(op.getStaticOffsets()->size())));
  }

  void relateOp(DequantizeOp op) {
    const Value data = op.getData(), scale = op.getScale();
    equate(dims(op), dims(data));
    if (op.getZero())
      equate(dims(op.getZero()), dims(scale));
    const int last = op.getSwizzled() ? 3 : 2;
    if (rankOf(data) == 3)
      solver.equate(symbol(op, 'G'), dim(data, 0));
    if (rankOf(scale) > last)
      solver.equate(symbol(op, 'G'), dim(scale, 0));
    for (Operation *user : op->getUsers())
      if (isa<MatmulOp>(user) && (rankOf(data) == 3 || op.needsOffsets()))
        solver.equate(symbol(op, 'G'), symbol(user, 'G'));
    for (const int side : {0, 1}) {
      const int64_t block = op.getBlock()[side];
      const bool rows = op.getSwizzled() && side == (op.getBlock()[0] == 1 ? 0 : 1);
      if (op.getSwizzled())
        solver.divide(dim(scale, rows ? -3 : -2), dim(data, side - 2),
                      rows ? kSwizzledRows : block * kSwizzledBlocks);
      else if (block == 0)
        solver.equate(dim(scale, side - 2), solver.constant(1));
      else
        solver.divide(dim(scale, side - 2), dim(data, side - 2), block);
    }
  }

  void relateOp(GatherOp op) {
    Variables sizes = dims(op.getSource());
    sizes[op.getDim()] = dim(op.getRows(), 0);
    equate(dims(op), sizes);
  }

  void relateOp(ScatterOp op) {
    equate(dims(op), dims(op.getInto()));
    equate(dims(op.getValue()), {dim(op.getRows(), 0), dim(op, 1)});
  }

  void relateOp(EpilogueOp op) {
    const Variable width = symbol(op, 'W');
    const Variables leading(ArrayRef(dims(op.getInputs().front())).drop_back());
    auto attach = [&](Value tensor, Part part) {
      if (part != Part::Row && part != Part::Column)
        equate(dims(tensor), leading);
      else if (rankOf(tensor) == 2)
        solver.equate(dim(tensor, 0), symbol(op.getMatmul(), 'G'));
      if (part == Part::Row)
        return solver.equate(dim(tensor, -1), leading.back());
      if (countValues(part) == 2)
        solver.multiply(dim(tensor, -1), {width, solver.constant(2)});
      else
        solver.divide(dim(tensor, -1), width, part == Part::Sums ? EpilogueOp::kSummedColumns : 1);
    };
    for (auto [index, input] : llvm::enumerate(op.getInputs()))
      attach(input, op.getInputPart(index));
    for (auto [index, result] : llvm::enumerate(op.getResults()))
      attach(result, op.getResultPart(index));
  }

  void relateOp(RouteOp op) {
    for (const Value choices : {Value(op.getPositions()), Value(op.getWeights())})
      if (choices)
        equate(dims(choices), dims(op.getIds()));
    solver.multiply(dim(op.getTokens(), 0), dims(op.getIds()));
    if (op.getSorted())
      equate(dims(op.getSorted()), dims(op.getTokens()));
  }

  void relateRows(Operation *op) {
    for (const Buffer &tensor : getRowBuffers(op))
      for (auto [own, letter, block] : llvm::zip(dims(tensor.value), tensor.symbols, tensor.blocks))
        if (letter != '_')
          solver.divide(own, symbol(op, letter), block);
  }

  /// The dimensions that `--rows` stands for: tokens that are routed, then ragged extents, then the
  /// first of whatever else there is.
  Variables findRows() {
    Variables rows;
    for (Operation &op : body)
      if (isa<RouteOp, HistogramOp>(op))
        rows.push_back(dim(op.getOperand(0), 0));
    for (Operation &op : body)
      if (const std::optional<Division> division = Division::of(&op);
          division && !findRoute(*division))
        rows.push_back(dim(division->tensor, division->dim));
    for (Operation &op : body)
      if (isa<CombineOp, SumRowsOp>(op))
        rows.push_back(dim(op.getOperand(1), 0));
    for (const Value argument : body.getArguments())
      if (rows.empty() && !dims(argument).empty())
        rows.push_back(dim(argument, 0));
    return rows;
  }

  Status followFlags() {
    if (choices.counts)
      GG_TRY(followCounts(*choices.counts));
    if (!choices.rows)
      return {};
    const int64_t rows = *choices.rows;
    if (rows < 0 || rows > kMaxExtent)
      return invalidArgument(to_string(rows) + " rows are not between 0 and the limit of " +
                             to_string(kMaxExtent));
    const Variables wanted = findRows();
    bool taken = false;
    for (const Variable variable : wanted)
      taken |= solver.offer(variable, rows) || solver.find(variable) == rows;
    if (!taken && !wanted.empty() && !solver.force(wanted[0], rows))
      return invalidArgument("--rows is " + to_string(rows) + ", but the function has " +
                             to_string(*solver.find(wanted[0])));
    return {};
  }

  Status followCounts(ArrayRef<int64_t> counts) {
    bool taken = false;
    for (Operation &op : body) {
      const std::optional<Division> division = Division::of(&op);
      if (!division || !division->divider || division->constantEnds || findRoute(*division))
        continue;
      const Variable groups = dim(division->divider, 0);
      solver.force(groups, int64_t(counts.size()));
      if (solver.find(groups) != int64_t(counts.size()))
        return invalidArgument("--counts has " + to_string(counts.size()) + " values for " +
                               to_string(*solver.find(groups)) + " groups");
      taken = true;
    }
    if (!taken)
      return invalidArgument(
          "--counts needs a function that takes offsets or counts as an argument");
    if (const auto fault = findFault(counts.data(), counts.size(), -1, OffsetsPlan::Rule::Counts))
      return invalidArgument("--counts: " + describe(*fault));
    return {};
  }

  void offer(Variable variable, int64_t value) {
    if (solver.offer(variable, value))
      solver.settle(true);
  }

  void chooseRows() {
    for (Operation &op : body) {
      const std::optional<Division> division = Division::of(&op);
      if (!division)
        continue;
      if (division->divider)
        offer(dim(division->divider, 0), kDefaultGroups);
      auto matmul = dyn_cast<MatmulOp>(op);
      if (matmul)
        offer(symbol(matmul, 'G'), kDefaultGroups);
      else if (division->batched())
        offer(dim(division->tensor, 0), kDefaultGroups);

      std::optional<SmallVector<int64_t>> ends = division->constantEnds;
      if (!ends && choices.counts && division->divider) {
        ends.emplace(choices.counts->begin(), choices.counts->end());
        if (!division->batched())
          sumSizes(*ends);
      }
      const Variable extent = dim(division->tensor, division->dim);
      if (ends)
        offer(extent, ends->empty() ? 0 : std::min(*llvm::max_element(*ends), kMaxExtent));
      if (!matmul || !matmul.getExpectedRows() || division->batched())
        continue;
      const int64_t expected = std::min<int64_t>(*matmul.getExpectedRows(), kMaxExtent);
      if (auto route = findRoute(*division))
        offer(dim(route.getIds(), 0),
              llvm::divideCeilSigned(expected, route.getIds().getType().getDimSize(1)));
      else
        offer(extent, expected);
    }
    for (const Variable variable : findRows()) {
      shareExtents();
      offer(variable, kDefaultRows);
    }
    shareExtents();
  }

  /// Ops that take the same offsets get the same extent, which is that of their route's rows.
  void shareExtents() {
    DenseMap<Value, int64_t> extents;
    for (RouteOp op : body.getOps<RouteOp>())
      if (const std::optional<int64_t> rows = solver.find(dim(op.getTokens(), 0)))
        extents[op.getOffsets()] = *rows;
    for (Operation &op : body) {
      const std::optional<Division> division = Division::of(&op);
      if (!division || !division->divider)
        continue;
      const Value divider = skipReshapes(division->divider);
      const Variable extent = dim(division->tensor, division->dim);
      if (extents.contains(divider))
        offer(extent, extents[divider]);
      else if (const std::optional<int64_t> known = solver.find(extent))
        extents[divider] = *known;
    }
  }

  /// The dimensions that their op ties to no other.
  void chooseSpares(Operation *any) {
    auto follow = [&](Variable variable, Variable leader, function_ref<int64_t(int64_t)> length) {
      offer(leader, kDefaultRows);
      if (const std::optional<int64_t> known = solver.find(leader))
        offer(variable, length(*known));
    };
    // Rows that a route has sorted come from its tokens, and go back to them.
    auto followRoute = [&](Variable rows, Value picks) {
      picks = skipReshapes(picks);
      if (auto route = picks.getDefiningOp<RouteOp>())
        follow(rows, dim(picks == route.getTokens() ? route.getIds() : route.getTokens(), 0),
               [](int64_t same) { return same; });
    };
    TypeSwitch<Operation *>(any)
        .Case([&](GatherOp op) {
          const Variable rows = dim(op.getSource(), int(op.getDim()));
          followRoute(rows, op.getRows());
          follow(rows, dim(op.getRows(), 0), [](int64_t picked) { return picked / 2 + 1; });
        })
        .Case([&](ScatterOp op) {
          follow(dim(op, 0), dim(op.getRows(), 0), [](int64_t placed) { return placed + 3; });
        })
        .Case<CombineOp, SumRowsOp>([&](auto op) {
          const int64_t top = op.getPositions().getType().getDimSize(1);
          followRoute(dim(op.getRows(), 0), op.getPositions());
          follow(dim(op.getRows(), 0), dim(op.getPositions(), 0),
                 [&](int64_t t) { return t * top; });
        })
        .Case([&](DequantizeOp op) {
          if (op.getFactor())
            offer(dim(op.getFactor(), 0), solver.find(symbol(op, 'G')).value_or(1));
        })
        .Case([&](tensor::ExtractSliceOp op) {
          for (auto [own, offset, size, stride] :
               llvm::zip(dims(op.getSource()), op.getStaticOffsets(), op.getStaticSizes(),
                         op.getStaticStrides()))
            if (offset >= 0 && size >= 0 && stride > 0)
              offer(own, std::max(kDefaultSize, offset + size * stride));
        });
  }

  Block &body;
  const Choices &choices;
  SmallVector<Value> tensors;
  Solver solver;
};

} // namespace

Result<Shapes> trial::chooseShapes(Block &body, const Choices &choices) {
  return Chooser(body, choices).run();
}

Value trial::skipReshapes(Value tensor) {
  while (isa_and_present<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         tensor::ReshapeOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}
