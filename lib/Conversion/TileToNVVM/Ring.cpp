//===- Ring.cpp - Rings as mbarriers --------------------------------------===//

#include "Hopper.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

/// Whether loaders write into the slots, beside the bulk copies.
static bool hasLoaders(RingType type) { return type.getLoaders() > 0 && type.getWords() == 0; }

static bool releasesByLanes(RingType type) { return hasLoaders(type) || type.getColumns() > 0; }

Value gg::elect(Emitter &e) { return e.make<NVVM::ElectSyncOp>(e.getI1Type(), Value()); }

// A wait for parity 1 passes on a new barrier, so the producer finds every slot free at first.
Ring::Ring(KernelLowering &lowering, RingOp op)
    : lowering(lowering), e(lowering.e), op(op), type(op.getType()), producer(createCursor(1)),
      waiter(createCursor(0)), releaser(createCursor(0)), helper(createVariable(0)),
      committed(op.getRamp() ? createVariable(0) : Value()) {
  const int lanes = lowering.target.warpLanes, loaders = type.getLoaders();
  Int writers = e(1 + (hasLoaders(type) ? lanes : 0));
  if (type.getIssuer() && type.getBlocks() > 1) // The first block's slots wait for the second's.
    writers = writers + 1 - rank();
  const int readers = (type.getAlone() ? 0 : type.getConsumers()) + (type.getWords() ? loaders : 0);
  const int ofReader = type.getBlocks() + (releasesByLanes(type) ? lanes - 1 : 0);
  const int releases = readers * ofReader + type.getIssuer();
  // The lanes of one warp would take their turns, each behind a fence. A queue takes the last
  // warps.
  const Value leader = elect(e);
  const int warps = lowering.launch.getWarps();
  for (int first = 0; first < type.getSlots(); first += warps) {
    const Int slot =
        (type.getWords() ? e(warps - 1) - lowering.warpId() : lowering.warpId()) + first;
    e.when((slot < type.getSlots()) & leader, [&] {
      e.make<NVVM::MBarrierInitOp>(full(slot), lowering.toI32(writers), Value());
      e.make<NVVM::MBarrierInitOp>(empty(slot), e.integer(releases), Value());
    });
  }
  if (type.getColumns() == 0)
    return;
  tensorAddress = createVariable(0);
  if (type.getBlocks() > 1) {
    e.when(lowering.threadId().is(0),
           [&] { e.make<NVVM::MBarrierInitOp>(freed(), e.integer(1), Value()); });
    meetCluster(e); // Both must have started.
  }
  e.when(lowering.warpId().is(warps - 1), [&] {
    e.make<NVVM::Tcgen05AllocOp>(pointerInto(e(type.getSlots()), 0), e.integer(type.getColumns()),
                                 groupOf(lowering));
    e.make<NVVM::Tcgen05RelinquishAllocPermitOp>(groupOf(lowering));
    e.make<NVVM::Tcgen05FenceOp>(NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  });
}

Value Ring::createVariable(int initial) {
  const auto guard = lowering.atEntry();
  const Value address = e.make<LLVM::AllocaOp>(lowering.pointerTo(0), e.getI32Type(), e.integer(1));
  e.make<LLVM::StoreOp>(e.integer(initial), address);
  return address;
}

Int Ring::read(Value variable) {
  return lowering.toIndex(e.make<LLVM::LoadOp>(e.getI32Type(), variable));
}

void Ring::advance(const Cursor &cursor) {
  const Int next = read(cursor.slot) + 1, phase = read(cursor.phase);
  const Bool wraps = next.is(type.getSlots());
  e.make<LLVM::StoreOp>(lowering.toI32(e.select(wraps, 0, next)), cursor.slot);
  e.make<LLVM::StoreOp>(lowering.toI32(e.select(wraps, phase ^ 1, phase)), cursor.phase);
}

Value Ring::pointerInto(Int slot, int offset) {
  return lowering.sharedPointer(slot * op.getSlotBytes() +
                                (int(op.getAddress().value_or(0)) + offset));
}

void Ring::awaitPhase(Value barrier, Int phase) {
  // In nanoseconds. A warp that gives up sooner spins, and takes issue slots and power from the
  // rest.
  constexpr int kPatience = 10'000'000;
  const Value parity = lowering.toI32(phase);
  e.repeat(
      [&]() -> Values {
        return {~Bool(e, e.make<NVVM::MBarrierTryWaitOp>(e.getI1Type(), barrier, parity,
                                                         e.integer(kPatience)))};
      },
      [](ValueRange) {});
}

void Ring::enterSlot() {
  e.make<NVVM::Tcgen05FenceOp>(NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
  if (tensorAddress)
    e.make<LLVM::StoreOp>(e.make<LLVM::LoadOp>(e.getI32Type(), pointerInto(e(type.getSlots()), 0)),
                          tensorAddress);
}

Value Ring::tensorPointer(Int offset) {
  return e.make<LLVM::IntToPtrOp>(lowering.pointerTo(kTensorSpace),
                                  lowering.toI32(read(tensorAddress) + offset));
}

Int Ring::rank() {
  return lowering.toIndex(e.make<NVVM::BlockIdXOp>(e.getI32Type())) % type.getBlocks();
}

void Ring::arriveIn(Int block, Value barrier) {
  if (type.getBlocks() > 1)
    barrier =
        e.make<NVVM::MapaOp>(lowering.pointerTo(kClusterSpace), barrier, lowering.toI32(block));
  e.make<NVVM::MBarrierArriveOp>(Type(), barrier, Value());
}

/// The lane that has issued them tells both blocks of a pair. Its twin has issued nothing, and
/// arrives at the first block's `relayed` instead.
void Ring::arriveAfterProducts(Value barrier, Value relayed) {
  const Value both = type.getBlocks() > 1 ? e.integer(0b11, 16) : Value();
  e.when(elect(e), [&] {
    e.when(
        rank().is(0), [&] { e.make<NVVM::Tcgen05CommitOp>(barrier, both, groupOf(lowering)); },
        [&] {
          if (relayed)
            arriveIn(e(0), relayed);
        });
  });
}

Int Ring::acquire() {
  const Int slot = read(producer.slot);
  const Value barrier = empty(slot);
  awaitPhase(barrier, read(producer.phase));
  if (tensorAddress)
    enterSlot();
  return slot;
}

void Ring::commit(int bytes) {
  const Value barrier = arrivals();
  if (tensorAddress)
    arriveAfterProducts(barrier);
  else
    e.make<NVVM::MBarrierArriveExpectTxOp>(Type(), barrier, e.integer(bytes),
                                           NVVM::MemScopeKind::CTA, false, Value());
  advance(producer);
  if (!committed)
    return;
  const Int count = read(committed) + 1;
  e.make<LLVM::StoreOp>(lowering.toI32(count.min(type.getSlots() + 1)), committed);
  e.when(count.is(int(op.getRamp())), [&] { awaitPhase(full(e(0)), e(0)); });
}

Bool Ring::turn() {
  const int first = type.getConsumers() + 1;
  return (read(helper) + first).is(lowering.warpId());
}

void Ring::supply(bool async) {
  const Value barrier = arrivals();
  if (async)
    e.make<NVVM::CpAsyncMBarrierArriveOp>(barrier, /*noinc=*/false);
  e.make<NVVM::MBarrierArriveOp>(Type(), barrier, Value());
}

/// A loader that skipped a whole round of the ring could mistake one phase for another.
void Ring::pass() {
  const Int next = read(helper) + 1;
  const int takers = std::min(type.getLoaders(), type.getSlots());
  e.make<LLVM::StoreOp>(lowering.toI32(e.select(next.is(takers), 0, next)), helper);
  advance(producer);
}

Int Ring::wait() {
  const Int slot = read(waiter.slot);
  const Value barrier = full(slot);
  awaitPhase(barrier, read(waiter.phase));
  if (tensorAddress || (type.getIssuer() && type.getWords() == 0))
    enterSlot();
  advance(waiter);
  return slot;
}

/// Lane `i` of each warp tells block `i` of the cluster. Where lanes have read what loaders wrote,
/// each tells its own block itself: racecheck follows no order that passes through another lane.
void Ring::release(bool issued) {
  const Int lane = lowering.laneId();
  const Value barrier = empty(read(releaser.slot));
  if (tensorAddress) {
    e.make<NVVM::Tcgen05WaitOp>(NVVM::Tcgen05WaitKind::LOAD);
    e.make<NVVM::Tcgen05FenceOp>(NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  }
  if (issued) {
    arriveAfterProducts(barrier, full(read(releaser.slot)));
  } else if (!releasesByLanes(type)) {
    e.when(lane < type.getBlocks(), [&] { arriveIn(lane, barrier); });
  } else {
    e.make<NVVM::MBarrierArriveOp>(Type(), barrier, Value());
    if (type.getBlocks() > 1) // A cluster is a pair.
      e.when(lane.is(0), [&] { arriveIn(rank() ^ 1, barrier); });
  }
  advance(releaser);
}

void Ring::drain() {
  e.loop(0, type.getSlots(), 1, [&](Int) {
    acquire();
    advance(producer);
  });
  if (!tensorAddress)
    return;
  e.make<NVVM::Tcgen05DeallocOp>(tensorPointer(e(0)), e.integer(type.getColumns()),
                                 groupOf(lowering));
  if (type.getBlocks() > 1) { // Neither may leave before the other has freed its own.
    e.when(elect(e), [&] { arriveIn(rank() ^ 1, freed()); });
    awaitPhase(freed(), e(0));
  }
}

void Ring::send(ValueRange values) {
  const Int slot = acquire();
  for (auto [index, value] : llvm::enumerate(values)) {
    const Value integer = lowering.toI32(value);
    e.make<LLVM::StoreOp>(integer, word(slot, index));
  }
  e.make<NVVM::MBarrierArriveOp>(Type(), full(slot), Value());
  advance(producer);
}

/// Only the lane that releases the slot reads it. The shuffles tell ptxas that the warp agrees.
Values Ring::receive() {
  const Int slot = wait();
  const Values words = e.choose(
      lowering.laneId().is(0),
      [&] {
        return llvm::map_to_vector(llvm::seq(type.getWords()), [&](int index) -> Value {
          return e.make<LLVM::LoadOp>(e.getI32Type(), word(slot, index));
        });
      },
      [&] { return Values(type.getWords(), e.integer(0)); });
  release();
  return llvm::map_to_vector(words, [&](Value word) -> Value {
    return lowering.shuffle(lowering.toIndex(word), e(0), true);
  });
}
