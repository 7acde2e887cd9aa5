//===- SpecializeWarps.cpp - Producer and consumer warps ------------------===//
//
// Only the producer reads offsets. It runs ahead and sends each tile's place through a queue, so
// the consumers, which have no registers to spare, never stop to look for their next tile.
// What no bulk copy can bring is left to the loaders, the other warps of the producer's team. Where
// sums lie in tensor memory, the last of those issues the products instead.
//
//===----------------------------------------------------------------------===//

#include "SplitProducts.h"
#include "StagedLoop.h"
#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"
#include "gg/Target/Registers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace gg::tile {
#define GEN_PASS_DEF_SPECIALIZEWARPSPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;

namespace {

template <typename... Ops>
void eraseAll(Region &region) {
  region.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<Ops...>(op))
      op->erase();
  });
}

/// Lets a K step's dot run on while the next one starts. Its slot is released one step later.
void makeAsynchronous(SharedDotOp dot, const gg::Config &config) {
  // One that promotes reads its products at once, while another team multiplies. And ptxas finds no
  // registers for fragments that outlive a step, if there are many widths.
  if (dot.promotes() || (dot.unpacks() && config.tile[1 - config.rowAxis()] > 32))
    return;
  auto loop = cast<scf::ForOp>(dot->getParentOp());
  auto release = *loop.getOps<ReleaseOp>().begin();
  const Value ring = release.getRing();
  dot.setAsync(true);

  Emitter e(release);
  e.make<AwaitDotsOp>(TypeRange(), 1, ValueRange());
  e.when(e(loop.getInductionVar()) > loop.getLowerBound(), [&] { e.make<ReleaseOp>(ring); });
  release.erase();

  e.setInsertionPointAfter(loop);
  auto finished = e.make<AwaitDotsOp>(loop.getResultTypes(), 0, loop.getResults());
  loop.getResult(0).replaceAllUsesExcept(finished.getResult(0), finished);
  e.when(e(loop.getLowerBound()) < loop.getUpperBound(), [&] { e.make<ReleaseOp>(ring); });
}

/// ptxas runs products one by one if a branch parts them from their unpacking. So a last step that
/// is shorter gets a loop of its own, in which its depth is a constant.
void peelLastStep(SharedDotOp dot) {
  auto loop = cast<scf::ForOp>(dot->getParentOp());
  if (!dot.unpacks() || !dot.getDepth() || !getConstantIntValue(loop.getUpperBound()))
    return;
  Emitter e(loop);
  const Int end = e(loop.getUpperBound()),
            split = end - (end - loop.getLowerBound()) % loop.getStep();
  auto whole = cast<scf::ForOp>(e.clone(*loop));
  whole.setUpperBound(split);
  loop.setLowerBound(split);
  Operation *sums = whole;
  if (dot.getAsync())
    sums = e.make<AwaitDotsOp>(whole.getResultTypes(), 0, whole.getResults());
  loop.getInitArgsMutable().assign(sums->getResults());
}

void eraseCopies(Region &region, bool byLanes) {
  region.walk([&](CopyOp copy) {
    if (copy.getByLanes() == byLanes)
      copy.erase();
  });
}

/// What a role that only fills slots has no part in.
void eraseProducts(Region &region) {
  region.walk([](SharedDotOp dot) { replace(dot, Value(dot.getSums())); });
  eraseAll<StoreOp, ClearOp, ReleaseOp, WaitOp>(region);
}

/// Lanes stop at a tile's limit by themselves, so the widest K loop serves every width.
void keepWidestVersion(scf::IndexSwitchOp choice) {
  Block &widest = choice.getDefaultBlock();
  Operation *yield = widest.getTerminator();
  IRRewriter(choice).inlineBlockBefore(&widest, choice);
  replace(choice, yield->getOperands());
  yield->erase();
}

/// A loader does not wait for these to land.
bool isAsynchronous(CopyOp copy) {
  return copy.getByLanes() && !copy.getBuffer().getDefiningOp<ScaledOp>();
}

/// A step's copies run only when it is this loader's turn.
void takeTurns(CommitOp commit) {
  Emitter e(commit);
  const Value ring = commit.getRing();
  Block *step = commit->getBlock();
  e.when(e.make<TurnOp>(ring), [&] {
    bool async = false;
    for (Operation &op : llvm::make_early_inc_range(*step)) {
      if (auto copy = dyn_cast<CopyOp>(op))
        async |= isAsynchronous(copy);
      if (isa<LoadScaleOp, AcquireOp, CopyOp>(op))
        op.moveBefore(e.getBlock(), e.getInsertionPoint());
    }
    e.make<SupplyOp>(ring, async);
  });
  e.make<PassOp>(ring);
  commit.erase();
}

/// Fills start once the producer has asked for its last operands, as they do after a loader's work.
/// A large fill that runs beside the tiles' loads adds far more than its own time.
void holdBackFills(Block &producer, Block &rest, int restWarps, const gg::Config &config) {
  const auto first = llvm::find_if(rest, [](Operation &op) { return holds<FillOp>(&op); });
  if (first == rest.end())
    return;
  const int team = config.countTeams(), threads = (1 + restWarps) * config.target->warpLanes;
  Emitter e(&*first);
  e.make<BarrierOp>(Value(e(team)), threads);
  e.setInsertionPointToEnd(&producer);
  e.make<BarrierOp>(Value(e(team)), threads);
}

class Specializer {
public:
  Specializer(KernelOp kernel, WorkOp work)
      : kernel(kernel), work(work), e(&kernel.getBody()->front()) {}

  LogicalResult run() {
    findCode();
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(work.getRegion(), captured);
    if (!llvm::all_of(captured, [&](Value value) { return isShared(value); }))
      return work.emitOpError("uses a value that only the scheduler's warp would have");

    if (llvm::any_of(
            code, [](Operation *op) { return holds<WorkOp>(op) && holds<FillOp, ReportOp>(op); }))
      return work.emitOpError("must stand apart from fills and reports, which other warps take");
    e.setInsertionPointToEnd(kernel.getBody());
    buildRoles(kernel.getChoices());
    for (Operation *op : llvm::reverse(code)) {
      if (!op->use_empty())
        return op->emitOpError("gives a value to another role than the one that runs it");
      op->erase();
    }
    removeDeadCode(kernel);
    return success();
  }

private:
  void buildRoles(const gg::Config &config) {
    // There is no ring if an epilogue takes no notice of the product.
    SmallVector<RingOp> rings = collect<RingOp>(kernel);
    SmallVector<SharedDotOp> dots = collect<SharedDotOp>(kernel);
    const int loaders = rings.empty() ? 0 : rings.front().getType().getLoaders();
    const bool issuer = !dots.empty() && config.instruction->usesTensorMemory();
    const int consumers = config.countTeams() * config.instruction->warps();
    const int end = consumers + config.helpers - issuer;
    if (issuer)
      sums = createSumsRing(e, config);
    queue = e.make<RingOp>(RingType::get(e.getContext(), gg::kQueueSlots, consumers, loaders, 1,
                                         gg::kQueueWords, issuer, false, 0),
                           IntegerAttr());
    const bool fetches = config.exchange > 0 && holds<LoadOp>(kernel);
    const int beside = std::max(!dots.empty() && dots[0].unpacks() ? gg::kUnpackingRegisters : 0,
                                fetches ? gg::kFetchingRegisters : 0);
    const std::optional<gg::RegisterShares> shares =
        shareRegisters(config, !dots.empty() && dots[0].promotes(), beside, loaders > 0);

    e.createBlock(&e.make<RolesOp>().getRegion());
    auto addRole = [&](StringRef name, int first, int past, function_ref<void(Region &)> build) {
      IntegerAttr registers;
      if (shares)
        registers = e.getI32IntegerAttr(first == 0 ? shares->consumer : shares->producer);
      Region &region = e.make<RoleOp>(name, first, past, registers).getRegion();
      e.fill(region, {}, [&](ValueRange) { build(region); });
      return &region.front();
    };
    auto follow = [&] {
      if (kernel.getEarly())
        e.make<FollowOp>();
    };
    addRole("consumer", 0, consumers, [&](Region &region) { follow(), buildConsumer(region); });
    Block *producer = addRole("producer", consumers, consumers + 1,
                              [&](Region &region) { buildProducer(region); });
    Block *rest = addRole("rest", consumers + 1, end, [&](Region &region) {
      follow();
      if (loaders > 0)
        buildLoaders(region);
      cloneCodeWithout<WorkOp>();
    });
    if (issuer)
      addRole("issuer", end, end + 1, [&](Region &region) { buildIssuer(region, config); });
    if (loaders == 0)
      holdBackFills(*producer, *rest, end - consumers - 1, config);
  }

  bool isShared(Value value) {
    return value.getParentBlock() == kernel.getBody() && !code.contains(value.getDefiningOp());
  }

  /// Constants, extents and allocations stay where every role sees them. All else is `code`.
  void findCode() {
    for (Operation &op : *kernel.getBody()) {
      const bool simple =
          isa<SharedOp, RingOp, memref::DimOp>(op) || (isPure(&op) && op.getNumRegions() == 0);
      if (!simple || !llvm::all_of(op.getOperands(), [&](Value value) { return isShared(value); }))
        code.insert(&op);
    }
  }

  template <typename... Ops>
  void cloneCodeWithout() {
    IRMapping mapping;
    for (Operation *op : code)
      if (!holds<Ops...>(op))
        e.clone(*op, mapping);
  }

  void workOnReceivedTiles() {
    e.repeat(
        [&] {
          const SmallVector<Type> types(TileArguments::kCount, e.getIndexType());
          Values tile = e.make<ReceiveOp>(types, queue).getResults();
          tile.insert(tile.begin(), e(TileArguments(tile).width) > 0);
          return tile;
        },
        [&](ValueRange tile) { e.cloneBody(*work.getBody(), tile); });
  }

  void buildLoaders(Region &region) {
    workOnReceivedTiles();
    region.walk(keepWidestVersion);
    eraseProducts(region);
    eraseCopies(region, /*byLanes=*/false);
    region.walk(takeTurns);
  }

  /// The first to learn that a loader's copies have landed is the warp that multiplies.
  void publishBefore(SharedDotOp dot) {
    if (llvm::any_of(collect<CopyOp>(work), isAsynchronous))
      Emitter(dot).make<PublishOp>();
  }

  void buildConsumer(Region &region) {
    workOnReceivedTiles();
    eraseAll<CommitOp, CopyOp, AcquireOp>(region);
    if (sums) {
      region.walk(keepWidestVersion);
      eraseAll<ClearOp>(region);
    }
    for (const SharedDotOp dot : collect<SharedDotOp>(region.getParentOp())) {
      if (sums) {
        keepTaking(dot, sums);
      } else {
        publishBefore(dot);
        makeAsynchronous(dot, kernel.getChoices());
        peelLastStep(dot);
      }
    }
  }

  /// An instruction takes its width when it runs, so one K loop serves all.
  void buildIssuer(Region &region, const gg::Config &config) {
    Value width = e(config.tile[1 - config.rowAxis()]);
    workOnReceivedTiles();
    eraseAll<CommitOp, CopyOp, AcquireOp, StoreOp>(region);
    region.walk([&](scf::IndexSwitchOp choice) {
      Emitter at(choice);
      width = at(choice.getArg()) * config.widthStep;
      keepWidestVersion(choice);
    });
    for (const SharedDotOp dot : collect<SharedDotOp>(region.getParentOp())) {
      publishBefore(dot);
      keepIssuing(dot, sums, width);
    }
    e.make<DrainOp>(sums);
  }

  /// The whole warp schedules, and one lane issues the copies. ptxas puts a loop over the lanes
  /// around each, unless that lane is elected.
  void buildProducer(Region &region) {
    const Value leader = e.make<ElectOp>();
    cloneCodeWithout<FillOp, ReportOp>();
    region.walk([&](WorkOp copy) {
      Emitter at(copy);
      at.when(leader, [&] {
        at.make<SendOp>(queue, copy.getTile());
        at.cloneBody(*copy.getBody(), copy.getTile());
      });
      copy.erase();
    });
    eraseProducts(region);
    eraseCopies(region, /*byLanes=*/true);

    // A tile of no width tells the consumers to stop.
    e.when(leader, [&] {
      e.make<SendOp>(queue, Values(TileArguments::kCount, e(0)));
      for (RingOp ring : kernel.getOps<RingOp>())
        if (ring.getType().getBlocks() > 1 && ring.getResult() != sums)
          e.make<DrainOp>(ring);
    });
  }

  KernelOp kernel;
  WorkOp work;
  Emitter e;
  SetVector<Operation *> code;
  /// The second is null unless sums lie in tensor memory.
  Value queue, sums;
};

LogicalResult specializeKernel(KernelOp kernel, const gg::Config &config) {
  if (!config.hasRoles() || holds<RolesOp>(kernel))
    return success();
  const SmallVector<WorkOp> work = collect<WorkOp>(kernel);
  if (work.empty() && !holds<ForTilesOp>(kernel))
    return success(); // The result is known to have no tiles.
  if (work.size() != 1 || holds<DotOp>(kernel))
    return kernel.emitOpError("has no ring to split; run --gg-schedule and --gg-stage-loads first");
  if (failed(checkStagedLoops(kernel)))
    return failure();
  return Specializer(kernel, work.front()).run();
}

struct SpecializeWarps : gg::tile::impl::SpecializeWarpsPassBase<SpecializeWarps> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), specializeKernel)))
      signalPassFailure();
  }
};

} // namespace
