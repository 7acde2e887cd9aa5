//===- Planner.cpp - Where each tensor lies, and each launch --------------===//

#include "Planner.h"

#include "SplitOff.h"
#include "Storage.h"
#include "Views.h"
#include "gg/Dialect/GroupedMM/Programs.h"
#include "gg/Dialect/GroupedMM/RowOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

RankedTensorType typeOf(Value value) { return cast<RankedTensorType>(value.getType()); }

/// The operand that a result is written onto.
OpOperand *findOverwritten(Value result) {
  Operation *op = result.getDefiningOp();
  if (auto scatter = dyn_cast_if_present<ScatterOp>(op))
    return &scatter.getIntoMutable();
  if (auto generic = dyn_cast_if_present<linalg::GenericOp>(op))
    return generic.getTiedOpOperand(cast<OpResult>(result));
  auto matmul = dyn_cast_if_present<MatmulOp>(op);
  return matmul && matmul.getAccumulate() ? &matmul.getAccumulateMutable()[0] : nullptr;
}

bool needsOldValues(OpOperand *overwritten) {
  auto generic = dyn_cast<linalg::GenericOp>(overwritten->getOwner());
  return (!generic || generic.payloadUsesValueFromOperand(overwritten)) &&
         !overwritten->get().getDefiningOp<tensor::EmptyOp>();
}

/// Whether one use at most sees the elements of the tensor under a value.
bool isReadOnce(Value value) {
  // The copies in a kernel that is being built use it too.
  auto reads = [&](Operation *user) {
    return !isa<tensor::DimOp>(user) && value.getParentBlock()->findAncestorOpInBlock(*user);
  };
  if (llvm::count_if(value.getUsers(), reads) > 1)
    return false;
  Operation *op = value.getDefiningOp();
  return !getViewDims(op) || isReadOnce(op->getOperand(0));
}

/// The ops of one kernel, in order, and what it asks of each tensor.
struct Cluster {
  explicit Cluster(Operation *anchor) : anchor(anchor), ops{anchor}, results(anchor->getResults()) {
    if (auto matmul = dyn_cast<MatmulOp>(anchor)) {
      const Fusion fusion(matmul);
      ops = fusion.ops();
      llvm::sort(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
      buffers = fusion.inputs();
      results.clear();
      for (const Buffer &result : fusion.results())
        results.push_back(buffers.emplace_back(result).value);
    } else if (isRowOp(anchor)) {
      buffers = getRowBuffers(anchor);
    }
    auto isStored = [&](Value value) {
      if (llvm::is_contained(results, value))
        return false;
      return llvm::any_of(buffers, [&](const Buffer &buffer) { return buffer.value == value; }) ||
             llvm::none_of(ops, [&](Operation *op) {
               return op->isAncestor(value.getParentBlock()->getParentOp()) ||
                      op == value.getDefiningOp();
             });
    };
    for (Operation *op : ops)
      op->walk<WalkOrder::PreOrder>([&](Operation *user) {
        for (OpOperand &use : user->getOpOperands())
          if (isStored(use.get()))
            uses.push_back(&use);
      });
  }

  StringRef role() const {
    auto named = dyn_cast<NameLoc>(anchor->getLoc());
    return named ? named.getName().getValue() : anchor->getName().stripDialect();
  }

  Operation *anchor;
  SmallVector<Operation *> ops;
  SmallVector<Value> results;
  /// Of values from outside.
  SmallVector<OpOperand *> uses;
  /// Empty for a kernel that takes any layout.
  SmallVector<Buffer> buffers;
};

/// Whether the ops stay valid, and stay one kernel, whichever layout this matrix has.
bool takesAnyLayout(OpOperand &use) {
  const unsigned number = use.getOperandNumber();
  if (auto dequantize = dyn_cast<DequantizeOp>(use.getOwner()))
    return ((number == 0 && !isRowOp(dequantize)) || (number == 1 && !dequantize.getSwizzled())) &&
           (isRowOp(dequantize) || llvm::all_of(dequantize->getUsers(), llvm::IsaPred<MatmulOp>));
  if (auto quantize = dyn_cast<QuantizeOp>(use.getOwner()))
    return number == 0 && quantize.getBlock()[1] != 0 && !quantize->hasAttr(kDealtAttribute);
  if (auto epilogue = dyn_cast<EpilogueOp>(use.getOwner()))
    return !llvm::is_contained({Part::Row, Part::Column}, epilogue.getInputPart(number));
  return isa<MatmulOp>(use.getOwner()) && number < 2;
}

SmallVector<Cluster, 0> findClusters(func::FuncOp function) {
  SmallVector<Cluster, 0> clusters;
  DenseSet<Operation *> taken;
  for (Operation &op : function.front())
    if (!taken.contains(&op) && (isa<MatmulOp, ScatterOp, linalg::GenericOp>(op) || isRowOp(&op)))
      taken.insert_range(clusters.emplace_back(&op).ops);
  llvm::sort(clusters, [](const Cluster &a, const Cluster &b) {
    return a.ops.back()->isBeforeInBlock(b.ops.back());
  });
  return clusters;
}

class Planner {
public:
  Planner(func::FuncOp function, Kernels &kernels) : function(function), kernels(kernels) {}

  FailureOr<VariantPlan> run(std::vector<BufferPlan> &buffers) {
    if (failed(addBuffers()))
      return failure();
    for (const Cluster &cluster : findClusters(function))
      if (failed(launch(cluster)))
        return failure();
    // An argument that is written in place may be returned as it was, too.
    for (const bool inPlace : {false, true})
      for (const auto &[value, buffer] : returned)
        if ((size_t(buffer.tensor) < function.getNumArguments()) == inPlace &&
            failed(deliver(value, buffer)))
          return failure();
    if (plan.steps.empty() || plan.steps.size() > kMaxSteps)
      return function.emitError() << "a program must have from 1 to " << kMaxSteps
                                  << " launches, and this one has " << plan.steps.size();
    buffers = storage.buffers;
    plan.temporaries = storage.temporaries;
    return plan;
  }

private:
  /// A view of a tensor, as a kernel's argument or result.
  struct Taken {
    ViewPlan view;
    RankedTensorType type;
  };

  LogicalResult addBuffers() {
    for (const BlockArgument argument : function.getArguments()) {
      const FailureOr<ViewPlan> buffer =
          storage.addBuffer("argument" + Twine(argument.getArgNumber()), argument);
      if (failed(buffer))
        return failure();
      views[argument] = *buffer;
    }
    for (OpOperand &result : function.front().back().getOpOperands()) {
      Value start = result.get();
      while (!isa_and_present<linalg::GenericOp>(start.getDefiningOp()) && findOverwritten(start))
        start = findOverwritten(start)->get();
      const bool inPlace = start != result.get() && isa<BlockArgument>(start) &&
                           overwritable.insert(views[start].tensor).second;
      const FailureOr<ViewPlan> buffer =
          inPlace ? views[start]
                  : storage.addBuffer("result" + Twine(result.getOperandNumber()), result.get());
      if (failed(buffer))
        return failure();
      storage.buffers[buffer->tensor].access =
          inPlace ? BufferPlan::Access::ReadWrite : BufferPlan::Access::Write;
      returned.emplace_back(result.get(), *buffer);
      if (!inPlace)
        aim(result.get(), *buffer);
    }
    if (storage.buffers.size() > kMaxBuffers)
      return function.emitError() << "a program has at most " << kMaxBuffers
                                  << " arguments and results together";
    return success();
  }

  /// Asks that a value be made where the caller wants it, and so what it is a view or an update of.
  void aim(Value value, const ViewPlan &view) {
    Operation *op = value.getDefiningOp();
    if (const std::optional<Dims> dims = getViewDims(op)) {
      const Value source = op->getOperand(0);
      return aim(source,
                 {view.tensor, compose(view.dims, invert(*dims, typeOf(source).getRank()))});
    }
    OpOperand *overwritten = findOverwritten(value);
    if (aims.try_emplace(value, view).second && overwritten && needsOldValues(overwritten) &&
        isReadOnce(overwritten->get()))
      aim(overwritten->get(), view);
  }

  FailureOr<ViewPlan> viewOf(Value value) {
    if (const auto known = views.find(value); known != views.end())
      return known->second;
    Operation *op = value.getDefiningOp();
    const std::optional<Dims> dims = getViewDims(op);
    if (!dims && !isa<tensor::EmptyOp>(op))
      return op->emitOpError("cannot become a kernel, or a part of one");
    FailureOr<ViewPlan> view = dims ? viewOf(op->getOperand(0)) : storage.addTemporary(value);
    if (failed(view))
      return failure();
    if (dims)
      view->dims = compose(view->dims, *dims);
    return views[value] = *view;
  }

  /// The type as which a kernel can take `value` in this view; null if it cannot.
  RankedTensorType fit(const Cluster &cluster, Value value, const ViewPlan &view, bool anyLayout) {
    // A scatter's rows take no encoding.
    if (isa<ScatterOp>(cluster.anchor) && typeOf(value).getRank() == 1)
      return storage.describe(view, typeOf(value), 0) ? typeOf(value) : nullptr;
    if (cluster.buffers.empty())
      return storage.describe(view, typeOf(value), 0);
    unsigned align = 0;
    bool suits = true;
    for (const Buffer &buffer : cluster.buffers) {
      if (buffer.value != value)
        continue;
      suits &= storage.suits(view, buffer);
      align = std::max(align, buffer.align);
    }
    return suits       ? typeOf(value)
           : anyLayout ? storage.describe(view, typeOf(value), align)
                       : nullptr;
  }

  /// A temporary always suits, but for a type that is `separate`.
  FailureOr<Taken> allocate(const Cluster &cluster, Value value) {
    const FailureOr<ViewPlan> view = storage.addTemporary(value);
    if (failed(view))
      return failure();
    return Taken{*view, fit(cluster, value, *view, true)};
  }

  FailureOr<Taken> read(const Cluster &cluster, OpOperand &use) {
    const FailureOr<ViewPlan> view = viewOf(use.get());
    if (failed(view))
      return failure();
    if (const RankedTensorType type = fit(cluster, use.get(), *view, takesAnyLayout(use)))
      return Taken{*view, type};
    FailureOr<Taken> own = allocate(cluster, use.get());
    if (failed(own) || failed(copy(use.get(), *view, own->view)))
      return failure();
    return own;
  }

  FailureOr<Taken> write(const Cluster &cluster, Value result) {
    OpOperand *overwritten = findOverwritten(result);
    FailureOr<ViewPlan> old = failure();
    if (overwritten && needsOldValues(overwritten)) {
      old = viewOf(overwritten->get());
      if (failed(old))
        return failure();
      // An argument changes only on the way to the result that it stands for.
      const bool ours =
          size_t(old->tensor) >= function.getNumArguments() ||
          (overwritable.contains(old->tensor) && !isa<linalg::GenericOp>(cluster.anchor));
      if (const RankedTensorType type = fit(cluster, result, *old, false);
          type && ours && isReadOnce(overwritten->get()))
        return Taken{*old, type};
    }
    FailureOr<Taken> own = failure();
    if (const auto aimed = aims.find(result); aimed != aims.end())
      if (const RankedTensorType type = fit(cluster, result, aimed->second,
                                            isa<MatmulOp, EpilogueOp>(result.getDefiningOp()));
          type && (failed(old) || old->tensor != aimed->second.tensor))
        own = Taken{aimed->second, type};
    if (failed(own))
      own = allocate(cluster, result);
    if (failed(own) || (succeeded(old) && failed(copy(overwritten->get(), *old, own->view))))
      return failure();
    return own;
  }

  LogicalResult launch(const Cluster &cluster) {
    ImplicitLocOpBuilder b(cluster.anchor->getLoc(), function.getContext());
    OwningOpRef<func::FuncOp> kernel =
        func::FuncOp::create(b.getLoc(), "", b.getFunctionType({}, {}));
    Block *body = kernel->addEntryBlock();
    b.setInsertionPointToStart(body);
    IRMapping copies;
    for (OpOperand *use : cluster.uses)
      if (isHeldConstant(*use) && !copies.contains(use->get()))
        b.clone(*use->get().getDefiningOp(), copies);
    for (Operation *op : cluster.ops)
      b.clone(*op, copies);

    std::vector<ViewPlan> arguments, fresh;
    SmallVector<Value> results;
    DenseMap<OpOperand *, Taken> updated;
    for (const Value result : cluster.results) {
      const FailureOr<Taken> taken = write(cluster, result);
      if (failed(taken))
        return failure();
      views[result] = taken->view;
      results.emplace_back(copies.lookup(result)).setType(taken->type);
      if (OpOperand *overwritten = findOverwritten(result))
        updated[overwritten] = *taken;
      else
        fresh.push_back(taken->view);
    }
    // Each role gets an argument of its own, but a generic's body sees a tensor once.
    DenseMap<Value, Value> captured;
    for (OpOperand *use : cluster.uses) {
      if (isHeldConstant(*use))
        continue;
      const bool inBody = !llvm::is_contained(cluster.ops, use->getOwner());
      Value argument = inBody ? captured.lookup(use->get()) : Value();
      if (!argument) {
        const FailureOr<Taken> taken = updated.contains(use) ? updated[use] : read(cluster, *use);
        if (failed(taken))
          return failure();
        arguments.push_back(taken->view);
        argument = body->addArgument(taken->type, use->get().getLoc());
        if (inBody)
          captured[use->get()] = argument;
      }
      copies.lookup(use->getOwner())->setOperand(use->getOperandNumber(), argument);
    }
    if (auto matmul = dyn_cast<MatmulOp>(cluster.anchor);
        matmul && isSettled(cast<MatmulOp>(copies.lookup(cluster.anchor)), arguments))
      copies.lookup(cluster.anchor)->setAttr(kSettledAttribute, b.getUnitAttr());
    llvm::append_range(arguments, fresh);
    return addStep(std::move(kernel), results, cluster.role(), arguments);
  }

  /// Whether the launch before this one leaves its offsets and its weights alone. That launch must
  /// be sure to run, which one with the same offsets is: it has them to check.
  bool isSettled(MatmulOp op, ArrayRef<ViewPlan> arguments) {
    auto tensorOf = [&](Value value) {
      auto argument = dyn_cast_if_present<BlockArgument>(value);
      return argument ? arguments[argument.getArgNumber()].tensor : -1;
    };
    const int offsets = tensorOf(op.getOffsets()), weights = tensorOf(Source(op, 1).stored);
    const bool settled = offsets >= 0 && last == std::pair(offsets, plan.steps.size()) &&
                         weights >= 0 && size_t(weights) < function.getNumArguments() &&
                         !overwritable.contains(weights);
    last = {offsets, plan.steps.size() + 1};
    return settled;
  }

  /// It reads the whole tensor under `from`, as no layout need describe that view.
  LogicalResult copy(Value value, const ViewPlan &from, const ViewPlan &to) {
    ImplicitLocOpBuilder b(value.getLoc(), function.getContext());
    const auto [source, stored] = storage.getWhole(from);
    const RankedTensorType type = storage.describe(to, typeOf(value), 0);
    if (!type || !storage.describe(source, stored, 0))
      return emitError(value.getLoc(), "a tensor that is #grouped_mm.separate cannot be copied");
    SmallVector<AffineExpr> position;
    for (const int dim : invert(from.dims, stored.getRank()))
      position.push_back(dim < 0 ? b.getAffineConstantExpr(0) : b.getAffineDimExpr(dim));
    OwningOpRef<func::FuncOp> kernel =
        func::FuncOp::create(b.getLoc(), "", b.getFunctionType({stored, type}, type));
    b.setInsertionPointToStart(kernel->addEntryBlock());
    const Value result = buildCopy(b, kernel->getArgument(0), kernel->getArgument(1),
                                   AffineMap::get(type.getRank(), 0, position, b.getContext()));
    return addStep(std::move(kernel), result, "copy", {source, to});
  }

  LogicalResult deliver(Value value, const ViewPlan &buffer) {
    const FailureOr<ViewPlan> view = viewOf(value);
    if (failed(view))
      return failure();
    // Dimensions of 1 may have been lost on the way.
    if (view->tensor == buffer.tensor)
      return success();
    return copy(value, *view, buffer);
  }

  LogicalResult addStep(OwningOpRef<func::FuncOp> kernel, ValueRange results, StringRef role,
                        std::vector<ViewPlan> buffers) {
    auto b = ImplicitLocOpBuilder::atBlockEnd(kernel->getLoc(), &kernel->front());
    func::ReturnOp::create(b, results);
    kernel->setType(b.getFunctionType(kernel->front().getArgumentTypes(), results.getTypes()));
    const FailureOr<int> number = kernels.add(std::move(kernel), role);
    if (succeeded(number))
      plan.steps.push_back({*number, std::move(buffers)});
    return number;
  }

  func::FuncOp function;
  Kernels &kernels;
  Storage storage;
  VariantPlan plan;
  DenseMap<Value, ViewPlan> views, aims;
  SmallVector<std::pair<Value, ViewPlan>> returned;
  /// The arguments that stand for a result.
  DenseSet<int> overwritable;
  /// The tensor that the last matmul had for offsets, and the number of steps up to that one.
  std::pair<int, size_t> last = {-1, 0};
};

} // namespace

bool grouped_mm::isOneKernel(func::FuncOp function) {
  const SmallVector<Cluster, 0> clusters = findClusters(function);
  if (clusters.size() != 1 || clusters.front().buffers.empty())
    return false;
  const Cluster &cluster = clusters.front();
  const OperandRange returned = function.front().back().getOperands();
  auto isGiven = [](OpOperand *use) {
    return isa<BlockArgument>(use->get()) || isHeldConstant(*use);
  };
  // A plan states one shape for a buffer, so two roles must ask the same of it.
  auto clashes = [&](const Buffer &one) {
    return (one.into && !one.into.hasOneUse()) ||
           llvm::any_of(cluster.buffers, [&](const Buffer &other) {
             return one.value == other.value &&
                    std::tie(one.symbols, one.blocks, one.align) !=
                        std::tie(other.symbols, other.blocks, other.align);
           });
  };
  return llvm::all_of(cluster.uses, isGiven) && llvm::none_of(cluster.buffers, clashes) &&
         std::is_permutation(returned.begin(), returned.end(), cluster.results.begin(),
                             cluster.results.end());
}

FailureOr<VariantPlan> grouped_mm::planLaunches(func::FuncOp function, Kernels &kernels,
                                                std::vector<BufferPlan> &buffers) {
  return Planner(function, kernels).run(buffers);
}
