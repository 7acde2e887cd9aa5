//===- Divisibility.cpp - What an index is a multiple of ------------------===//

#include "gg/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

using namespace mlir;
using namespace gg::tile;

/// What every offset or count is a multiple of.
static int64_t multipleOfValues(Value divider) {
  auto table = divider.getDefiningOp<TableOp>();
  if (!table)
    return 1;
  return std::accumulate(table.getValues().begin(), table.getValues().end(), int64_t(0),
                         std::gcd<int64_t, int64_t>);
}

static int64_t multipleOfTileArgument(ForTilesOp tiles, Value argument) {
  const TileArguments tile = tiles.getTile();
  auto kernel = tiles->getParentOfType<KernelOp>();
  const gg::Config &config = kernel.getChoices();
  const std::optional<int> tokenAxis = tiles.getTokenAxis();
  const Value extent = tokenAxis == 0 ? tiles.getRows() : tiles.getColumns();
  const int64_t bounds =
      tiles.getDivider() ? multipleOfValues(tiles.getDivider()) : getKnownMultiple(extent);
  // Only the extent may be off the kernel's multiple, and a group that starts there is empty.
  if (!tokenAxis && (argument == tile.start[2] || argument == tile.end))
    return !tiles.getRagged()     ? 1
           : argument == tile.end ? bounds
                                  : std::lcm<int64_t>(bounds, kernel.getMultiple());

  for (const int axis : {0, 1}) {
    if (axis != tokenAxis) {
      if (argument == tile.start[axis])
        return config.tile[axis];
    } else if (argument == tile.start[axis] || argument == tile.end) {
      const int64_t step =
          tiles.getCut() == Cut::Fixed ? config.tile[axis] : tiles.getStep().value_or(1);
      const bool fromZero = tiles.getCounts() || !tiles.getDivider();
      const int64_t starts = std::lcm<int64_t>(bounds, argument == tile.end ? 1 : tiles.getAlign());
      return argument != tile.end && fromZero ? step : std::gcd(starts, step);
    }
  }
  return 1;
}

int64_t gg::tile::getKnownMultiple(Value index) {
  if (const std::optional<int64_t> constant = getConstantIntValue(index))
    return std::abs(*constant);
  if (scf::ForOp loop = scf::getForInductionVarOwner(index))
    return std::gcd(getKnownMultiple(loop.getLowerBound()), getKnownMultiple(loop.getStep()));
  Operation *op = index.getDefiningOp();
  if (!op) {
    auto tiles = dyn_cast<ForTilesOp>(index.getParentBlock()->getParentOp());
    return tiles ? multipleOfTileArgument(tiles, index) : 1;
  }
  if (const std::optional<int64_t> constant = isa<arith::MulIOp, arith::DivUIOp>(op)
                                                  ? getConstantIntValue(op->getOperand(1))
                                                  : std::nullopt) {
    const int64_t known = getKnownMultiple(op->getOperand(0));
    if (isa<arith::MulIOp>(op))
      return llvm::checkedMul(known, std::abs(*constant)).value_or(1);
    return *constant > 0 && known % *constant == 0 ? known / *constant : 1;
  }
  if (isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp>(op))
    return std::gcd(getKnownMultiple(op->getOperand(0)), getKnownMultiple(op->getOperand(1)));
  return 1;
}

Window gg::tile::makeWindow(Value buffer, ArrayRef<Value> indices, std::array<Value, 2> limit) {
  Window window{cast<TypedValue<MemRefType>>(buffer),
                SmallVector<Value, 3>(indices),
                limit,
                {Mask::Zero, Mask::Zero},
                1};
  const int dim = window.contiguous();
  const int64_t known = std::gcd(getKnownMultiple(window.start(dim)), getKnownMultiple(limit[dim]));
  window.multiple = int(std::gcd(known, gg::kVectorBytes * 8 / window.bits()));
  return window;
}
