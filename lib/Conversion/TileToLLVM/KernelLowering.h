//===- KernelLowering.h - What the three conversions share ------*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_TILETOLLVM_KERNELLOWERING_H
#define GG_LIB_CONVERSION_TILETOLLVM_KERNELLOWERING_H

#include "ArgumentBlock.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir {
class LLVMTypeConverter;
class RewritePatternSet;
} // namespace mlir

namespace gg {

/// Replaces a function that holds one kernel with an `llvm.func`. Tile ops become the back end's
/// instructions first; upstream patterns then convert the loops, arithmetic and vectors.
class KernelLowering {
public:
  KernelLowering(tile::KernelOp kernel, ArgumentBlock arguments);
  KernelLowering(const KernelLowering &) = delete;
  virtual ~KernelLowering() = default;

  mlir::LogicalResult run();

  // What the parts of a back end build on. They emit with `e`, before the op that is being lowered.

  mlir::Value toI32(tile::Term index) { return e.convert(e(index), e.getI32Type()); }
  tile::Int toIndex(mlir::Value integer) { return e(e.convert(integer, e.getIndexType())); }
  mlir::Value bitcast(mlir::Value value, mlir::Type type);
  /// The 32-bit words of a vector, and back.
  tile::Values toWords(mlir::Value vector);
  mlir::Value fromWords(mlir::ValueRange words, mlir::Type vector);
  /// A word that starts with a vector of up to four bytes, and ends with zeros.
  mlir::Value toLowBytes(mlir::Value vector);
  /// An integer, or a vector of words, with as many bits as a vector has.
  mlir::Type carrierOf(mlir::Type vector);
  tile::Values unpack(mlir::Value structure);

  mlir::LLVM::LLVMPointerType pointerTo(unsigned space) {
    return mlir::LLVM::LLVMPointerType::get(e.getContext(), space);
  }
  mlir::Value offsetBy(mlir::Value pointer, mlir::Value bytes);
  mlir::Value sharedPointer(tile::Term address);
  /// Here alone do a kernel's elements become bytes. Of FP4 there must be an even number.
  mlir::Value toBytes(mlir::Value buffer, mlir::Value elements);
  /// The distance, in bytes, that `indices` move along a buffer's last dimensions.
  mlir::Value bytesAlong(mlir::Value buffer, mlir::ValueRange indices, mlir::Type type);
  mlir::Value globalPointer(mlir::Value buffer, mlir::ValueRange indices);
  /// The address of a lane's row and column. A `repeated` access is one that every K step makes.
  template <typename Op>
  mlir::Value lanePointer(Op op, bool repeated = false) {
    return lanePointer(op.getBuffer(), op.getIndices(), {op.getRow(), op.getColumn()}, repeated);
  }
  mlir::Value lanePointer(mlir::Value buffer, tile::Values indices, tile::Values own,
                          bool repeated);

  tile::Int threadId() { return toIndex(readThreadId()); }
  tile::Int warpId() { return e(warp); }
  tile::Int laneId() { return threadId() % target.warpLanes; }
  /// See `tile.shuffle`.
  virtual tile::Int shuffle(tile::Int value, tile::Int lane, bool uniform) = 0;
  /// Emits at the start of the kernel, for as long as the result lives.
  [[nodiscard]] mlir::OpBuilder::InsertionGuard atEntry();
  /// A variable of the module, named after the kernel.
  mlir::Value declareGlobal(llvm::StringRef suffix, mlir::Type type, unsigned space,
                            mlir::LLVM::Linkage linkage, unsigned alignment,
                            mlir::Attribute constant = {});

  tile::KernelOp kernel;
  const Target &target;
  const tile::LaunchAttr launch;
  const int threads;
  /// Whether its warps have roles, between which rings pass the work.
  const bool hasRings;
  ArgumentBlock arguments;
  tile::Emitter e;

protected:
  /// The function's parameters; the first points to the argument block.
  virtual llvm::SmallVector<mlir::Type> parameterTypes() = 0;
  /// Emits what must precede the body, and returns the start of shared memory.
  virtual mlir::Value begin() = 0;
  /// Sets the function's attributes and the rest of the plan, once every field is known.
  virtual void finish() = 0;

  virtual mlir::Value readThreadId() = 0;
  /// The same, in a way that the back end cannot move or see through.
  virtual mlir::Value readThreadIdAnew() { return readThreadId(); }
  virtual mlir::Value readBlockId() = 0;
  virtual mlir::Value readBlockCount();
  /// An integer with one bit for each lane.
  virtual mlir::Value ballot(mlir::Value condition) = 0;
  virtual unsigned alignmentOf(mlir::Type vector);
  /// The values that replace an op's results; none if the op is not one for this back end.
  virtual std::optional<tile::Values> lower(mlir::Operation *op);
  virtual void addPatterns(mlir::LLVMTypeConverter &converter, mlir::RewritePatternSet &patterns) {}

  mlir::LLVM::LLVMFuncOp function;

private:
  bool onGpu() const { return target.backend != Backend::CPU; }
  bool isBuffer(mlir::Value value) {
    return llvm::is_contained(kernel.getBody()->getArguments(), value);
  }
  unsigned globalSpace() const { return onGpu() ? 1 : 0; }
  mlir::Value lowerId(tile::IdKind kind);
  mlir::Value lowerThreadId(tile::IdOp op);
  mlir::Value lowerLoad(tile::GlobalLoadOp op);
  void lowerStore(tile::GlobalStoreOp op);
  void lowerReport(tile::ReportOp op);
  mlir::Value lowerMultiplyAdds(tile::MmaOp op);
  mlir::LogicalResult lowerTileOps();
  mlir::LogicalResult convertUpstreamOps();

  mlir::Value shared, warp;
  llvm::DenseMap<mlir::Value, mlir::Value> tables;
};

/// Rewrites the `math` ops of a function, and the `arith` ops that LLVM has no instruction for,
/// into ones that the target has. Reports one for which there is no way.
mlir::LogicalResult lowerMath(mlir::LLVM::LLVMFuncOp function, const Target &target);
/// Adds the conversions of the ops that `lowerMath` leaves.
void addMathPatterns(mlir::LLVMTypeConverter &converter, mlir::RewritePatternSet &patterns);

/// The same value in registers of this class, through an instruction that is empty but cannot be
/// moved.
mlir::Value hideFromLlvm(tile::Emitter &e, mlir::Value value, llvm::StringRef registers);

/// A `tile.decode` in integer and half-precision arithmetic.
mlir::Value expandDecode(tile::Emitter &e, tile::DecodeOp op);

/// Runs a `Lowering` on each kernel of the module whose target has this back end.
template <typename Lowering, typename... More>
mlir::LogicalResult lowerKernels(mlir::Operation *module, Backend backend, const More &...more) {
  for (tile::KernelOp kernel : tile::collect<tile::KernelOp>(module)) {
    if (kernel.getTarget().backend != backend)
      continue;
    mlir::FailureOr<ArgumentBlock> arguments = ArgumentBlock::create(kernel);
    if (mlir::failed(arguments) ||
        mlir::failed(Lowering(kernel, std::move(*arguments), more...).run()))
      return mlir::failure();
  }
  return mlir::success();
}

} // namespace gg

#endif // GG_LIB_CONVERSION_TILETOLLVM_KERNELLOWERING_H
