//===- Hopper.h - Rings, bulk copies and asynchronous products --*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_TILETONVVM_HOPPER_H
#define GG_LIB_CONVERSION_TILETONVVM_HOPPER_H

#include "../TileToLLVM/KernelLowering.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace gg {

constexpr unsigned kSharedSpace = 3, kTensorSpace = 6, kClusterSpace = 7;

/// A ring as two mbarriers for each slot. One completes a phase each time that the slot is filled,
/// the other each time that it is released.
class Ring {
public:
  /// Emits the barriers' initialisation, which `tile.start` must follow.
  Ring(KernelLowering &lowering, tile::RingOp op);

  tile::Int acquire();
  void commit(int bytes);
  tile::Bool turn();
  void supply(bool async);
  void pass();
  tile::Int wait();
  void release(bool issued = false);
  void drain();
  void send(mlir::ValueRange values);
  tile::Values receive();
  /// The barrier on which copies into the acquired slot count their bytes.
  mlir::Value arrivals() { return full(read(producer.slot)); }
  /// In its tensor memory, once a slot has been acquired or waited for.
  mlir::Value tensorPointer(tile::Int offset);

private:
  /// Variables on the stack, which LLVM turns into registers.
  struct Cursor {
    mlir::Value slot, phase;
  };

  mlir::Value createVariable(int initial);
  Cursor createCursor(int phase) { return {createVariable(0), createVariable(phase)}; }
  tile::Int read(mlir::Value variable);
  void advance(const Cursor &cursor);
  void awaitPhase(mlir::Value barrier, tile::Int phase);
  /// Lets tcgen05 follow what has been awaited.
  void enterSlot();
  void arriveAfterProducts(mlir::Value barrier, mlir::Value relayed = {});
  void arriveIn(tile::Int block, mlir::Value barrier);
  /// In the cluster.
  tile::Int rank();
  mlir::Value pointerInto(tile::Int slot, int offset);
  mlir::Value full(tile::Int slot) { return pointerInto(slot, 0); }
  mlir::Value empty(tile::Int slot) { return pointerInto(slot, kBarrierBytes / 2); }
  /// The barrier beside the address of tensor memory.
  mlir::Value freed() { return empty(e(type.getSlots())); }
  mlir::Value word(tile::Int slot, size_t index) {
    return pointerInto(slot, kBarrierBytes + 4 * int(index));
  }

  KernelLowering &lowering;
  tile::Emitter &e;
  tile::RingOp op;
  const tile::RingType type;
  Cursor producer, waiter, releaser;
  /// The loader that helps with the producer's slot.
  mlir::Value helper;
  /// The slots that the producer has committed, as far as a ramp needs them.
  mlir::Value committed;
  mlir::Value tensorAddress;
};

/// Puts the tensor maps first in the argument block, those of one buffer side by side.
void declareTensorMaps(KernelLowering &lowering);
/// `consumers` are the warps before the producer, if the kernel has rings.
void lowerStart(KernelLowering &lowering, tile::StartOp op, int consumers);
void lowerFollow(KernelLowering &lowering);
void lowerBulkLoad(KernelLowering &lowering, tile::BulkLoadOp op, Ring &ring);
void lowerBulkStore(KernelLowering &lowering, tile::BulkStoreOp op);

/// A matrix descriptor of lines of `lineBytes`, which are swizzled if they are longer than 16. It
/// starts `shift` bytes past `address`. Lines that lie across k go on in the next `panel`.
mlir::Value describeMatrix(KernelLowering &lowering, mlir::Value address, int64_t shift,
                           int lineBytes, int64_t panel, bool forTensorMemory);

mlir::Value elect(tile::Emitter &e);
/// All tcgen05 of a kernel are for one block, or for a pair.
mlir::NVVM::CTAGroupKind groupOf(const KernelLowering &lowering);
void meetCluster(tile::Emitter &e);
void lowerTensorMma(KernelLowering &lowering, tile::TensorMmaOp op, Ring &ring);
void lowerTensorCopy(KernelLowering &lowering, tile::TensorCopyOp op, Ring &ring);
tile::Values lowerTensorLoad(KernelLowering &lowering, tile::TensorLoadOp op, Ring &ring);

tile::Values lowerSharedMma(KernelLowering &lowering, tile::SharedMmaOp op);
tile::Values lowerAwaitDots(KernelLowering &lowering, tile::AwaitDotsOp op);

} // namespace gg

#endif // GG_LIB_CONVERSION_TILETONVVM_HOPPER_H
