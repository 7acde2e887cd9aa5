//===- AssignLayouts.cpp - From a configuration to types ------------------===//

#include "ControlFlow.h"
#include "Epilogue.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg::tile {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// Leaves alone what is no tile, or has a layout.
void setLayout(Value value, Attribute layout) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || type.getEncoding())
    return;
  type = type.cloneWithEncoding(layout);
  value.setType(type);
  if (auto constant = value.getDefiningOp<arith::ConstantOp>())
    if (auto elements = dyn_cast<DenseElementsAttr>(constant.getValue()))
      constant.setValueAttr(elements.reshape(type));
}

class Assigner {
public:
  Assigner(KernelOp kernel, const Config &config, int wide)
      : kernel(kernel), config(config), context(kernel.getContext()), wide(wide) {}

  LogicalResult run() {
    for (const Outputs &outputs : Outputs::of(kernel)) {
      if (failed(outputs.verify(outputs.stores.front())))
        return failure();
      if (config.exchange > 0)
        exchange(outputs);
      else if (outputs.mixesColumns)
        halve(outputs.tiles);
    }
    for (HoldOp op : collect<HoldOp>(kernel))
      halveHeld(op);
    if (config.storeBuffers > 0) {
      passThroughBuffers<StoreOp>();
      passThroughBuffers<StoreBoxOp>();
    }
    const auto sums = SumsAttr::get(context, config);
    kernel->walk([&](Block *block) {
      for (const Value argument : block->getArguments())
        setLayout(argument, sums);
      for (Operation &op : *block)
        for (const Value result : op.getResults())
          setLayout(result, sums);
    });
    kernel.dropConfig();
    return success();
  }

private:
  /// What the result leaves through follows the stages. All stores share it.
  Value allocate(const SharedBuffer &buffer, bool overlay) {
    if (leaving)
      return leaving;
    Emitter e(&kernel.getBody()->front());
    for (const SharedOp stages : kernel.getOps<SharedOp>())
      e.setInsertionPointAfter(stages);
    return leaving = e.make<SharedOp>(SharedType::get(context, buffer), IntegerAttr(), overlay);
  }

  /// A thread has the same places in both halves of the sums.
  void halve(ValueRange tiles) {
    TeamLayout half = config;
    half.tile[1] /= 2;
    for (const Value tile : tiles)
      if (auto type = dyn_cast<RankedTensorType>(tile.getType());
          type && type.getDimSize(1) == half.tile[1])
        setLayout(tile, SumsAttr::get(context, half));
  }

  /// With what it is made of, and what carries it to the next tile.
  void halveHeld(HoldOp op) {
    halve(Outputs(op.getValue()).tiles);
    halve(op.getResult());
    if (auto tiles = dyn_cast<scf::WhileOp>(op->getParentOp()))
      for (const ValueRange carried :
           {ValueRange(tiles.getInits()), ValueRange(tiles.getBeforeArguments()),
            ValueRange(tiles.getAfterArguments()), ValueRange(tiles.getResults())})
        halve(carried);
  }

  void exchange(const Outputs &outputs) {
    const auto runs = RunsAttr::get(context, wide, config.exchange);
    for (const Value tile : outputs.tiles)
      setLayout(tile, runs);
    Value sums = outputs.sums;
    if (!sums)
      return;
    const Value buffer =
        allocate(planExchange(config, context, wide, outputs.runDim), !config.hasRoles());
    Emitter e(outputs.stores.back());
    e.setInsertionPointAfterValue(sums);
    auto op = e.make<ExchangeOp>(sums.getType(), sums, buffer);
    setLayout(op, runs);
    sums.replaceAllUsesExcept(op, op);
  }

  template <typename Op>
  void passThroughBuffers() {
    for (Op op : collect<Op>(kernel)) {
      const Window window = op.getWindow();
      op.getBuffersMutable().assign(allocate(
          planStoreBuffers(config, getElementTypeOrSelf(op.getValue()), window.contiguous()),
          false));
      op.setWide(Axis(wide));
      op.setEvictFirst(config.evictResult);
    }
  }

  KernelOp kernel;
  const Config &config;
  MLIRContext *context;
  /// The axis of a tile's width.
  const int wide;
  Value leaving;
};

/// Roles no longer have a `tile.work` that says where the width lies. With them an exchange has it
/// on the instruction's N, and boxes may leave in any order.
int findWidth(KernelOp kernel, const Config &config) {
  SmallVector<WorkOp> work = collect<WorkOp>(kernel);
  return work.empty() ? 1 - config.rowAxis() : 1 - int(work.front().getPaired());
}

LogicalResult assignLayouts(KernelOp kernel, const Config &config) {
  const int wide = findWidth(kernel, config);
  if (failed(inlineWork(kernel)))
    return failure();
  if (holds<DotOp>(kernel) || (holds<RingOp>(kernel) && !holds<RolesOp>(kernel)))
    return kernel.emitOpError(
        "is not staged; run --gg-stage-loads, --gg-specialize-warps and --gg-prefetch first");
  return Assigner(kernel, config, wide).run();
}

struct AssignLayouts : gg::tile::impl::AssignLayoutsPassBase<AssignLayouts> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), [](KernelOp kernel, const Config &config) {
          return config.instruction ? assignLayouts(kernel, config) : success();
        })))
      signalPassFailure();
  }
};

} // namespace
