//===- Variants.cpp - Ranges of rows that need other kernels --------------===//

#include "Variants.h"

#include "Lengths.h"
#include "gg/Dialect/GroupedMM/ConfigModel.h"
#include "gg/Dialect/GroupedMM/Programs.h"
#include "gg/Dialect/GroupedMM/Shapes.h"

#include "llvm/ADT/Sequence.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

/// Up to this many comparisons, one kernel that makes them all beats a histogram and a second
/// kernel.
constexpr int64_t kMostComparisons = 3 << 18;
/// Each part is a block's work, and each of those blocks reads the whole histogram.
constexpr int64_t kMostParts = 64, kMostCounts = 1 << 20;

template <typename Op>
std::optional<Size> countRows(Op block) {
  if (!block.getSorted())
    return countChoices(block.getIds());
  const ArrayRef<int64_t> shape = block.getX().getType().getShape();
  std::optional<Size> rows = getLength(block.getX(), int64_t(shape.size()) - 2);
  if (rows && shape.size() == 3)
    rows->times *= shape.front();
  return rows;
}

/// The rows that an op's kernels are tuned for, unless it says so itself.
std::optional<Size> findUnhintedRows(Operation *op) {
  if (auto matmul = dyn_cast<MatmulOp>(op)) {
    if (matmul.getExpectedRows() || matmul.getConfig() ||
        ShapedType::isDynamic(matmul.getExtents().groups))
      return std::nullopt;
    return getExtent(matmul, raggedSymbol(matmul.getForm()));
  }
  if (auto block = dyn_cast<MoeOp>(op); block && !block.getExpectedRows())
    return countRows(block);
  if (auto block = dyn_cast<MoeBackwardOp>(op); block && !block.getExpectedRows())
    return countRows(block);
  return std::nullopt;
}

/// The ids that an op sorts without a histogram, and the number of groups.
std::pair<Value, int64_t> findSortedIds(Operation *op) {
  if (auto route = dyn_cast<RouteOp>(op); route && !route.getHistogram())
    return {route.getIds(), route.getOffsets().getType().getDimSize(0)};
  if (auto block = dyn_cast<MoeOp>(op); block && !block.getSorted())
    return {block.getIds(), block.getWDown().getType().getDimSize(0)};
  return {};
}

void addHistogram(RouteOp route) {
  ImplicitLocOpBuilder b(route.getLoc(), route);
  b.setLoc(NameLoc::get(b.getStringAttr("histogram"), route.getLoc()));
  const int64_t groups = route.getOffsets().getType().getDimSize(0);
  const int64_t parts =
      std::clamp<int64_t>(kMostCounts / std::max<int64_t>(groups, 1), 1, kMostParts);
  route.getHistogramMutable().assign(HistogramOp::create(
      b, RankedTensorType::get({parts, groups}, b.getI32Type()), route.getIds(), StringAttr()));
}

} // namespace

Variants::Variants(func::FuncOp function, const Target &target)
    : function(function), target(target) {
  for (Operation &op : function.front()) {
    const Value ids = findSortedIds(&op).first;
    if (const std::optional<Size> rows = ids ? countChoices(ids) : findUnhintedRows(&op);
        rows && !rows->isStatic()) {
      dimension = {rows->buffer, rows->dim};
      return;
    }
  }
}

int64_t Variants::evaluate(std::optional<Size> size, int64_t length) const {
  if (size && size->isStatic())
    return size->of(1);
  const bool follows = size && size->buffer == dimension.buffer && size->dim == dimension.dim;
  return follows ? std::min(size->of(length), kMaxExtent) : kMaxExtent;
}

std::optional<int64_t> Variants::chooseHint(Operation *op, int64_t length) const {
  const std::optional<Size> size = findUnhintedRows(op);
  if (!size || size->isStatic())
    return std::nullopt;
  const int64_t rows = evaluate(size, length);
  auto matmul = dyn_cast<MatmulOp>(op);
  if (!matmul) {
    const Value down =
        isa<MoeOp>(op) ? cast<MoeOp>(op).getWDown() : cast<MoeBackwardOp>(op).getWDown();
    return roundBlockRows(rows, cast<ShapedType>(down.getType()).getDimSize(0), &target,
                          bool(down.getDefiningOp<DequantizeOp>()));
  }
  const Fusion fusion(matmul);
  const int64_t groups = matmul.getExtents().groups;
  const unsigned bits = std::min(fusion.format(0).stored.getIntOrFloatBitWidth(),
                                 fusion.format(1).stored.getIntOrFloatBitWidth());
  return roundRows(matmul.getForm() == Form::Batched ? rows * groups : rows, groups, &target,
                   int(bits));
}

bool Variants::choosesHistogram(Operation *op, int64_t length) const {
  const auto [ids, groups] = findSortedIds(op);
  const int64_t count = ids ? evaluate(countChoices(ids), length) : 0;
  return count * (count + groups) > kMostComparisons;
}

SmallVector<int64_t> Variants::findBounds() const {
  auto choices = [&](int64_t length) {
    SmallVector<std::pair<std::optional<int64_t>, bool>> all;
    for (Operation &op : func::FuncOp(function).front())
      all.emplace_back(chooseHint(&op, length), choosesHistogram(&op, length));
    return all;
  };
  SmallVector<int64_t> bounds;
  // No choice ever returns to an earlier value as the length grows.
  for (int64_t first = 0; !dimension.isStatic() && bounds.size() + 1 < kMaxVariants;) {
    const auto own = choices(first);
    const auto lengths = llvm::seq(first, kMaxExtent);
    first = *llvm::partition_point(lengths, [&](int64_t length) { return choices(length) == own; });
    if (first == kMaxExtent)
      break;
    bounds.push_back(first - 1);
  }
  bounds.push_back(kMaxExtent);
  return bounds;
}

LogicalResult Variants::specialize(func::FuncOp copy, int64_t length) const {
  for (Operation &op : copy.front())
    if (const std::optional<int64_t> hint = chooseHint(&op, length))
      op.setAttr("expected_rows", Builder(copy).getI64IntegerAttr(*hint));
  if (failed(expandBlocks(copy, &target)))
    return failure();
  for (RouteOp route : copy.getOps<RouteOp>())
    if (choosesHistogram(route, length))
      addHistogram(route);
  return success();
}

/// A block's products may hold different types, so it follows no target's rule for 16 bits.
int64_t grouped_mm::roundBlockRows(int64_t rows, int64_t groups, const Target *target,
                                   bool quantized) {
  return roundRows(rows, groups, target, quantized ? 8 : 0);
}
