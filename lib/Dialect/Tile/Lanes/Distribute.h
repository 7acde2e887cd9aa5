//===- Distribute.h - The rewrites of --gg-distribute -----------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_LANES_DISTRIBUTE_H
#define GG_LIB_DIALECT_TILE_LANES_DISTRIBUTE_H

#include "ControlFlow.h"
#include "Epilogue.h"
#include "Layouts.h"

namespace gg::tile {

void copyAsynchronously(CopyOp op);
/// Makes both halves of a copy through registers.
void copyThroughRegisters(FetchOp fetch, PutOp put);
mlir::LogicalResult copyInBulk(CopyOp op);
/// One warp makes the whole copy.
mlir::LogicalResult copyByLoader(CopyOp op);
void distributeClear(ClearOp op);
/// What the threads that run `op` have written can then be multiplied by any of them.
void publishInRole(Emitter &e, mlir::Operation *op);
void distributeDot(SharedDotOp op);
void distributeIssue(IssueOp op);
void distributeTake(TakeOp op);
void storeFromSums(llvm::ArrayRef<StoreOp> stores);
void distributeStoreBox(StoreBoxOp op);
void distributeHold(HoldOp op);
/// Stores tiles that have this layout.
mlir::LogicalResult storeByExchange(const Outputs &outputs, RunsAttr runs);

/// The limit of a window's rows, if a bulk copy would not stop there by itself.
mlir::Value getBulkEnd(const Window &window);
/// The indices of a place in a window.
Values getIndicesAt(Emitter &e, const Window &window, Point point);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_LANES_DISTRIBUTE_H
