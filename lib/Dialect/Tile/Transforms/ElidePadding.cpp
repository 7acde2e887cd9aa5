//===- ElidePadding.cpp - Spending no work on padding ---------------------===//

#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

namespace gg::tile {
#define GEN_PASS_DEF_ELIDEPADDINGPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;
using gg::Config;

namespace {

template <typename Op>
void setMask(Op op, int dim, Mask mask) {
  dim == 0 ? op.setRowMask(mask) : op.setColumnMask(mask);
}

bool derivesFrom(Value index, Value source) {
  Operation *op = index.getDefiningOp();
  return index == source || (isa_and_present<arith::AddIOp, arith::MulIOp, arith::DivUIOp>(op) &&
                             derivesFrom(op->getOperand(0), source));
}

/// A tile that starts and ends on multiples of its size lies wholly within its limit.
template <typename Op>
void dropNeedlessBounds(Op op, ShapedType type, ForTilesOp tiles, const Config &config) {
  const Window window = op.getWindow();
  const Value paired = tiles.getTile().start[tiles.getPairedAxis()];
  for (const int dim : {0, 1}) {
    // With an odd number of tiles, the second block of a cluster starts past the limit.
    const int64_t size = type.getDimSize(dim),
                  blocks = derivesFrom(window.start(dim), paired) ? config.cluster : 1;
    // The tiles of a second half are counted from where it starts.
    auto shifted = window.start(dim).getDefiningOp<arith::AddIOp>();
    const int64_t ends = std::gcd(getKnownMultiple(window.limit[dim]),
                                  shifted ? getKnownMultiple(shifted.getRhs()) : 0);
    if (getKnownMultiple(window.start(dim)) % size == 0 && ends % (size * blocks) == 0)
      setMask(op, dim, Mask::None);
  }
}

/// What lies past a limit along M or N reaches only results that no store writes.
void relaxUncontractedFills(LoadOp load) {
  Operation *tile = load;
  if (tile->hasOneUse() && isa<JoinOp, TrimOp>(*tile->user_begin()))
    tile = *tile->user_begin();
  if (!tile->hasOneUse())
    return;
  auto dot = dyn_cast<DotOp>(*tile->user_begin());
  for (const int dim : {0, 1}) {
    const bool contracted = dot && tile == dot->getOperand(1 - dim).getDefiningOp();
    if (!contracted && load.getWindow().mask[dim] == Mask::Zero)
      setMask(load, dim, Mask::Any);
  }
}

void shortenLastStep(DotOp dot) {
  if (auto trim = dot.getLhs().getDefiningOp<TrimOp>())
    return dot.getDepthMutable().assign(trim.getEnd());
  auto lhs = dot.getLhs().getDefiningOp<LoadOp>();
  const SmallVector<LoadOp, 2> parts = getLoads(dot.getRhs());
  auto endsAlike = [&](LoadOp rhs) {
    return rhs.getRowMask() == Mask::Zero && rhs.getRowLimit() == lhs.getColumnLimit();
  };
  if (!lhs || parts.empty() || dot.getDepth() || lhs.getColumnMask() != Mask::Zero ||
      !llvm::all_of(parts, endsAlike))
    return;
  Emitter e(dot);
  dot.getDepthMutable().assign(e(lhs.getColumnLimit()) - lhs.getIndices().back());
}

/// Clones a K loop with `width` elements along an axis, and widens its result again.
Value cloneAtWidth(Emitter &e, scf::ForOp loop, int axis, int width) {
  auto narrow = [&](Value value) {
    auto type = cast<RankedTensorType>(value.getType());
    SmallVector<int64_t> shape(type.getShape());
    shape[axis] = width;
    value.setType(type.clone(shape));
    return value;
  };
  const Value initial = narrow(e.clone(*loop.getInitArgs()[0].getDefiningOp())->getResult(0));
  auto version = cast<scf::ForOp>(e.clone(*loop));
  version.getInitArgsMutable().assign(initial);
  DotOp dot = collect<DotOp>(version).front();
  for (const Value value : Values{dot->getOperand(axis), dot.getSums(), dot, version.getResult(0)})
    narrow(value);
  return e.make<WidenOp>(loop.getResult(0).getType(), version.getResult(0));
}

/// Only the K loop is versioned: one epilogue serves every width, which keeps the code small.
void versionByWidth(ForTilesOp tiles, DotOp dot, const Config &config) {
  const std::optional<int> axis = tiles.getTokenAxis();
  auto loop = dyn_cast<scf::ForOp>(dot->getParentOp());
  if (!axis || tiles.getStep() || !loop || loop.getNumResults() != 1 ||
      !loop.getInitArgs()[0].getDefiningOp<SplatOp>() || dot.getSums() != loop.getRegionIterArg(0))
    return;
  const int versions = config.tile[*axis] / config.widthStep;
  const bool alwaysFull = getKnownMultiple(tiles.getTile().end) % config.tile[*axis] == 0;
  auto load = dot->getOperand(*axis).getDefiningOp<LoadOp>();
  if (!load || load->getParentOp() != loop || !load->hasOneUse() || alwaysFull || versions == 1)
    return;
  tiles.setStep(config.widthStep);
  tiles.setCut(Cut(config.split));

  Emitter e(loop);
  const auto cases = llvm::to_vector(llvm::seq<int64_t>(1, versions));
  auto choice = e.make<scf::IndexSwitchOp>(
      loop.getResultTypes(), e(tiles.getTile().width) / config.widthStep, cases, cases.size());
  for (auto [steps, region] : llvm::zip(cases, choice.getCaseRegions())) {
    const int width = int(steps) * config.widthStep;
    e.fill(region, {},
           [&](ValueRange) { e.make<scf::YieldOp>(cloneAtWidth(e, loop, *axis, width)); });
  }
  e.fill(choice.getDefaultRegion(), {}, [&](ValueRange) {
    loop.getInitArgsMutable().assign(e.clone(*loop.getInitArgs()[0].getDefiningOp())->getResults());
    e.make<scf::YieldOp>(e.clone(*loop)->getResults());
  });
  replace(loop, choice.getResults());
}

struct ElidePadding : gg::tile::impl::ElidePaddingPassBase<ElidePadding> {
  void runOnOperation() override {
    for (ForTilesOp tiles : collect<ForTilesOp>(getOperation())) {
      const Config &config = tiles->getParentOfType<KernelOp>().getChoices();
      for (StoreOp store : collect<StoreOp>(tiles))
        dropNeedlessBounds(store, store.getValue().getType(), tiles, config);
      for (LoadOp load : collect<LoadOp>(tiles)) {
        dropNeedlessBounds(load, load.getType(), tiles, config);
        relaxUncontractedFills(load);
      }
      const SmallVector<DotOp> dots = collect<DotOp>(tiles);
      if (config.shorten)
        llvm::for_each(dots, shortenLastStep);
      if (dots.size() == 1)
        versionByWidth(tiles, dots.front(), config);
    }
  }
};

} // namespace
