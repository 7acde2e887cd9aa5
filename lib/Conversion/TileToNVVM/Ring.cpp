//===- Ring.cpp - Rings as mbarriers --------------------------------------===//

#include "Hopper.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

/// Whether loaders write into the slots, beside the bulk copies.
static bool hasLoaders(RingType type) { return type.getLoaders() > 0 && type.getWords() == 0; }

// A wait for parity 1 passes on a new barrier, so the producer finds every slot free at first.
Ring::Ring(KernelLowering &lowering, RingOp op)
    : lowering(lowering), e(lowering.e), op(op), type(op.getType()), producer(createCursor(1)),
      waiter(createCursor(0)), releaser(createCursor(0)), helper(createVariable(0)) {
  const int lanes = lowering.target.warpLanes, loaders = type.getLoaders();
  const int writers = 1 + (hasLoaders(type) ? lanes : 0);
  const int readers = type.getConsumers() + (type.getWords() ? loaders : 0);
  const int ofReader = type.getBlocks() + (hasLoaders(type) ? lanes - 1 : 0);
  const Int slot = lowering.threadId();
  e.when(slot < type.getSlots(), [&] {
    e.make<NVVM::MBarrierInitOp>(full(slot), e.integer(writers), Value());
    e.make<NVVM::MBarrierInitOp>(empty(slot), e.integer(int64_t(readers) * ofReader), Value());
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

void Ring::awaitPhase(Value barrier, const Cursor &cursor) {
  // In nanoseconds. A warp that gives up sooner spins, and takes issue slots and power from the
  // rest.
  constexpr int kPatience = 10'000'000;
  const Value parity = lowering.toI32(read(cursor.phase));
  e.repeat(
      [&]() -> Values {
        return {~Bool(e, e.make<NVVM::MBarrierTryWaitOp>(e.getI1Type(), barrier, parity,
                                                         e.integer(kPatience)))};
      },
      [](ValueRange) {});
}

Int Ring::acquire() {
  const Int slot = read(producer.slot);
  awaitPhase(empty(slot), producer);
  return slot;
}

void Ring::commit(int bytes) {
  const Value barrier = arrivals();
  e.make<NVVM::MBarrierArriveExpectTxOp>(Type(), barrier, e.integer(bytes), NVVM::MemScopeKind::CTA,
                                         false, Value());
  advance(producer);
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
  awaitPhase(full(slot), waiter);
  advance(waiter);
  return slot;
}

/// Lane `i` of each warp tells block `i` of the cluster. Where lanes have read what loaders wrote,
/// each tells its own block itself: racecheck follows no order that passes through another lane.
void Ring::release() {
  const Int lane = lowering.laneId();
  const Value barrier = empty(read(releaser.slot));
  auto tell = [&](Int block) {
    Value theirs = barrier;
    if (type.getBlocks() > 1)
      theirs =
          e.make<NVVM::MapaOp>(lowering.pointerTo(kClusterSpace), barrier, lowering.toI32(block));
    e.make<NVVM::MBarrierArriveOp>(Type(), theirs, Value());
  };
  if (!hasLoaders(type)) {
    e.when(lane < type.getBlocks(), [&] { tell(lane); });
  } else {
    e.make<NVVM::MBarrierArriveOp>(Type(), barrier, Value());
    if (type.getBlocks() > 1) // A cluster is a pair.
      e.when(lane.is(0),
             [&] { tell(lowering.toIndex(e.make<NVVM::BlockIdXOp>(e.getI32Type())) % 2 ^ 1); });
  }
  advance(releaser);
}

void Ring::drain() {
  e.loop(0, type.getSlots(), 1, [&](Int) {
    acquire();
    advance(producer);
  });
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
