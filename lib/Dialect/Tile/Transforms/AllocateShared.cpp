//===- AllocateShared.cpp - Addresses in shared memory --------------------===//

#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg::tile {
#define GEN_PASS_DEF_ALLOCATESHAREDPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;

namespace {

void allocate(KernelOp kernel) {
  auto all = llvm::to_vector(kernel.getOps<SharedOp>());
  llvm::sort(all, [](SharedOp one, SharedOp other) {
    const auto first = getSharedBuffer(one).layout, second = getSharedBuffer(other).layout;
    return first != second ? first < second : one->isBeforeInBlock(other);
  });
  gg::SharedAllocator memory;
  for (SharedOp op : all) {
    const int bytes = getSharedBuffer(op).bytes();
    op.setAddress(op.getOverlay() ? memory.overlay(bytes) : memory.allocate(bytes));
  }
  for (RingOp ring : kernel.getOps<RingOp>())
    ring.setAddress(memory.allocate(ring.getBytes()));
  kernel.setSharedBytes(memory.bytes());
}

struct AllocateShared : gg::tile::impl::AllocateSharedPassBase<AllocateShared> {
  void runOnOperation() override {
    auto kernels = collect<KernelOp>(getOperation());
    llvm::erase_if(kernels, [](KernelOp op) { return op.getConfig() || op.getSharedBytes(); });
    llvm::for_each(kernels, allocate);
    if (kernels.empty())
      markAllAnalysesPreserved();
  }
};

} // namespace
