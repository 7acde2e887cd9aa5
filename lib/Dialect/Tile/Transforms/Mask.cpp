//===- Mask.cpp - From slices and padding to bounds -----------------------===//

#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg::tile {
#define GEN_PASS_DEF_MASKPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;

namespace {

/// Where a slice ends. For one of `min(limit - start, tile)` elements, `limit` says as much and is
/// the same for many tiles.
Value findLimit(Emitter &e, Value start, Value size, int64_t tile) {
  if (auto least = size.getDefiningOp<arith::MinSIOp>())
    if (auto rest = least.getLhs().getDefiningOp<arith::SubIOp>())
      if (rest.getRhs() == start && getConstantIntValue(least.getRhs()) == tile)
        return rest.getLhs();
  return e(start) + size;
}

Window findWindow(Emitter &e, Value slice, ShapedType tile) {
  auto view = slice.getDefiningOp<memref::SubViewOp>();
  auto materialize = [&](OpFoldResult index) -> Value {
    return isa<Value>(index) ? cast<Value>(index) : Value(e(*getConstantIntValue(index)));
  };
  const Values indices = llvm::map_to_vector(view.getMixedOffsets(), materialize);
  const Values sizes = llvm::map_to_vector(view.getMixedSizes(), materialize);
  std::array<Value, 2> limit;
  for (const int dim : {0, 1})
    limit[dim] = findLimit(e, indices.end()[dim - 2], sizes.end()[dim - 2], tile.getDimSize(dim));
  return makeWindow(view.getSource(), indices, limit);
}

LogicalResult maskKernel(KernelOp kernel, const gg::Config &) {
  for (PadOp pad : collect<PadOp>(kernel)) {
    Emitter e(pad);
    const Window window = findWindow(e, pad.getSlice(), pad.getType());
    replace(pad, window.create<LoadOp>(e, pad.getType()).getResult());
  }
  for (CropOp crop : collect<CropOp>(kernel)) {
    Emitter e(crop);
    Window window = findWindow(e, crop.getSlice(), crop.getValue().getType());
    if (crop.getSkipped() == Axis(window.contiguous()))
      window.multiple = 1;
    window.create<StoreOp>(e, {}, Value(crop.getValue()), Value(), AxisAttr(), false,
                           Value(crop.getSkip()), crop.getSkippedAttr(), crop.getAdd());
    crop.erase();
  }
  removeDeadCode(kernel);
  return success();
}

struct MaskSlices : gg::tile::impl::MaskPassBase<MaskSlices> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), maskKernel)))
      signalPassFailure();
  }
};

} // namespace
