//===- BufferLowering.h - From ops on tensors to grouped_mm.call -*- C++ -*-===//

#ifndef GG_LIB_EMBEDDING_BUFFERLOWERING_H
#define GG_LIB_EMBEDDING_BUFFERLOWERING_H

#include "Unit.h"

#include "mlir/IR/PatternMatch.h"

namespace gg {

/// What the lowering needs to know of buffers, which differs before and within bufferization.
class BufferLowering {
public:
  explicit BufferLowering(mlir::RewriterBase &rewriter) : rewriter(rewriter) {}
  virtual ~BufferLowering() = default;

  /// Replaces an op and the rest of its unit. Ops must come in their order. One that is needed only
  /// by later units is left for them.
  mlir::LogicalResult lower(mlir::Operation *op);

protected:
  /// A tensor's buffer, to read or to update in place.
  virtual mlir::FailureOr<mlir::Value> getBuffer(mlir::Value tensor, bool updated) = 0;
  virtual mlir::FailureOr<mlir::Value> allocate(mlir::Value result, mlir::ValueRange sizes) = 0;
  /// The tensor that stands for a result, once its buffer has been written.
  virtual mlir::Value getTensor(mlir::OpResult result, mlir::Value buffer) = 0;
  /// Whether a result may be written straight into the tensor that its one user inserts it in.
  virtual bool mayOverwrite(mlir::OpResult result) = 0;

  mlir::RewriterBase &rewriter;

private:
  void resolveSizes(mlir::Operation *op);
  llvm::SmallVector<mlir::Operation *> findInsertions(const Unit &unit);
  mlir::FailureOr<mlir::Value> takeOver(mlir::Operation *insertion);
  mlir::FailureOr<mlir::Value> findRoom(mlir::OpResult result,
                                        llvm::ArrayRef<mlir::Operation *> insertions);
  mlir::LogicalResult call(const Unit &unit);
  void eraseUnused(const Unit &unit);
};

/// Where a result's only use puts it in a tensor or a buffer, that one; else null.
mlir::Value findDestination(mlir::Value result);

/// Reports offsets or counts that are constants and break a rule.
mlir::LogicalResult verifyConstants(mlir::Operation *op);

} // namespace gg

#endif // GG_LIB_EMBEDDING_BUFFERLOWERING_H
