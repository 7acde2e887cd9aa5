//===- BulkCopies.cpp - Copies by the tensor memory accelerator -----------===//

#include "Hopper.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

#include <map>

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

template <typename Op>
ArgumentPlan describeMap(Op op) {
  ArgumentPlan field;
  field.kind = ArgumentPlan::Kind::TensorMap;
  field.boxColumns = int(op.getColumns());
  field.boxRows = int(op.getRows());
  field.ragged = bool(op.getEnd());
  return field;
}

/// From the innermost dimension. LaunchPlan.h explains those of a ragged map.
template <typename Op>
Values coordinatesOf(KernelLowering &lowering, Op op) {
  Emitter &e = lowering.e;
  Values indices = llvm::to_vector_of<Value>(llvm::reverse(op.getIndices()));
  if (getContiguousDim(op.getBuffer().getType()) == 0)
    std::swap(indices[0], indices[1]);
  if (op.getBuffer().getType().getElementTypeBitWidth() < 8) // Its map is one of bytes.
    indices[0] = lowering.toIndex(lowering.toBytes(op.getBuffer(), lowering.toI32(indices[0])));
  if (op.getEnd()) {
    indices[1] = e(indices[1]) - op.getEnd() + kMaxExtent;
    indices.insert(indices.begin() + 2, {op.getEnd(), e(kMaxExtent)});
  }
  return llvm::map_to_vector(indices, [&](Value index) { return lowering.toI32(index); });
}

/// Null for the usual one.
Value cachePolicy(Emitter &e, bool evictFirst) {
  // What `createpolicy.fractional.L2::evict_first` gives; MLIR has no op for that instruction.
  constexpr int64_t kEvictFirst = 0x12F0000000000000;
  return evictFirst ? e.integer(kEvictFirst, 64) : Value();
}

} // namespace

void gg::declareTensorMaps(KernelLowering &lowering) {
  constexpr int64_t kRaggedStrideLimit = int64_t(1) << 33;
  for (const Value buffer : lowering.kernel.getBody()->getArguments()) {
    std::map<int, ArgumentPlan> maps;
    auto add = [&](auto op) { maps[int(op.getRows())] = describeMap(op); };
    for (Operation *user : buffer.getUsers()) {
      if (auto load = dyn_cast<BulkLoadOp>(user))
        add(load);
      else if (auto store = dyn_cast<BulkStoreOp>(user))
        add(store);
    }
    for (const ArgumentPlan &map : llvm::make_second_range(maps)) {
      lowering.arguments.addressOf(lowering.e, map, buffer);
      if (map.ragged)
        lowering.arguments.planOf(buffer).maxStrideBytes = kRaggedStrideLimit;
    }
  }
}

void gg::meetCluster(Emitter &e) {
  e.make<NVVM::ClusterArriveOp>(UnitAttr());
  e.make<NVVM::ClusterWaitOp>(UnitAttr());
}

static void prepareRings(KernelLowering &lowering, int consumers) {
  Emitter &e = lowering.e;
  // Blackwell's ptxas spills the maps' address if its first use is not uniform.
  const Bool prefetches = lowering.target.hasTensorMemory()
                              ? lowering.warpId().is(consumers)
                              : lowering.threadId().is(consumers * lowering.target.warpLanes);
  e.when(prefetches, [&] {
    for (const ArgumentPlan &field : lowering.arguments.plan.arguments)
      if (field.kind == ArgumentPlan::Kind::TensorMap)
        e.make<NVVM::PrefetchOp>(NVVM::PrefetchCacheLevelAttr(), NVVM::CacheEvictionPriorityAttr(),
                                 lowering.arguments.addressOf(e, field), Value(),
                                 /*tensormap=*/true, false, false);
  });
  e.make<NVVM::FenceMbarrierInitOp>();
  if (lowering.launch.getCluster() > 1)
    meetCluster(e);
  else
    e.make<NVVM::Barrier0Op>();
}

void gg::lowerStart(KernelLowering &lowering, StartOp op, int consumers) {
  if (consumers > 0)
    prepareRings(lowering, consumers);
  // All of the above overlaps the kernel before this one.
  if (!op.getEarly())
    lowerFollow(lowering);
}

/// In this order, so that a kernel that starts has at most one before it that has not ended.
void gg::lowerFollow(KernelLowering &lowering) {
  if (!lowering.target.dependentLaunches)
    return;
  lowering.e.make<NVVM::GriddepcontrolOp>(NVVM::GridDepActionKind::wait);
  lowering.e.make<NVVM::GriddepcontrolOp>(NVVM::GridDepActionKind::launch_dependents);
  lowering.arguments.plan.dependentLaunch = true;
}

void gg::lowerBulkLoad(KernelLowering &lowering, BulkLoadOp op, Ring &ring) {
  Emitter &e = lowering.e;
  // A block's own addresses are valid in the cluster's window as they are.
  const Value address =
      e.make<LLVM::PtrToIntOp>(e.getI32Type(), lowering.sharedPointer(op.getAddress()));
  const Value target = e.make<LLVM::IntToPtrOp>(lowering.pointerTo(kClusterSpace), address);
  const Value map = lowering.arguments.addressOf(e, describeMap(op), op.getBuffer());
  const Value blocks =
      op.getMulticast() ? e.integer((1 << op.getRing().getType().getBlocks()) - 1, 16) : Value();
  const Value policy = cachePolicy(e, op.getEvictFirst());
  const Values coordinates = coordinatesOf(lowering, op);
  e.make<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp>(
      target, map, coordinates, ring.arrivals(), ValueRange(), blocks, policy,
      NVVM::TMALoadMode::TILE, false, NVVM::CTAGroupKindAttr(), Value());
}

void gg::lowerBulkStore(KernelLowering &lowering, BulkStoreOp op) {
  Emitter &e = lowering.e;
  const Value map = lowering.arguments.addressOf(e, describeMap(op), op.getBuffer());
  const Value source = lowering.sharedPointer(op.getAddress());
  const Value policy = cachePolicy(e, op.getEvictFirst());
  e.make<NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>(map, source, coordinatesOf(lowering, op),
                                                     policy, NVVM::TMAStoreMode::TILE, Value());
  e.make<NVVM::CpAsyncBulkCommitGroupOp>();
}
