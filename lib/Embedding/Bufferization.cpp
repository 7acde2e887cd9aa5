//===- Bufferization.cpp - The dialect's ops in one-shot bufferization ----===//

#include "BufferLowering.h"
#include "gg/Embedding/RuntimeCalls.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace gg::grouped_mm;

namespace {

/// On an op, from the analysis to the rewrite: no operand lies in the destination of a result.
constexpr StringLiteral kApartAttribute = "gg.apart";

class WithinBufferization : public gg::BufferLowering {
public:
  WithinBufferization(RewriterBase &rewriter, const BufferizationOptions &options,
                      const BufferizationState &state)
      : BufferLowering(rewriter), options(options), state(state) {}

private:
  FailureOr<Value> getBuffer(Value tensor, bool) override {
    FailureOr<Value> buffer = bufferization::getBuffer(rewriter, tensor, options, state);
    if (succeeded(buffer) && !cast<MemRefType>(buffer->getType()).isStrided())
      return emitError(tensor.getLoc()) << "gg needs a strided buffer, not " << buffer->getType();
    return buffer;
  }

  FailureOr<Value> allocate(Value result, ValueRange sizes) override {
    const FailureOr<BufferLikeType> type = getBufferType(result, options, state);
    if (failed(type))
      return failure();
    return options.createAlloc(rewriter, result.getLoc(), cast<MemRefType>(*type), sizes);
  }

  Value getTensor(OpResult result, Value buffer) override {
    return ToTensorOp::create(rewriter, result.getLoc(), result.getType(), buffer);
  }

  bool mayOverwrite(OpResult result) override {
    return result.getOwner()->hasAttr(kApartAttribute);
  }

  const BufferizationOptions &options;
  const BufferizationState &state;
};

template <typename Op>
struct Model : BufferizableOpInterface::ExternalModel<Model<Op>, Op> {
  bool bufferizesToAllocation(Operation *op, Value) const { return !gg::findInPlaceOperand(op); }
  bool bufferizesToMemoryRead(Operation *, OpOperand &, const AnalysisState &) const {
    return true;
  }
  bool resultBufferizesToMemoryWrite(Operation *, OpResult, const AnalysisState &) const {
    return true;
  }

  bool bufferizesToMemoryWrite(Operation *op, OpOperand &operand, const AnalysisState &) const {
    return &operand == gg::findInPlaceOperand(op);
  }

  /// Where a later op's call does this op's work, the operands are read there. So the result counts
  /// as a view of them.
  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    AliasingValueList aliases;
    const OpOperand *updated = gg::findInPlaceOperand(op);
    if (updated == &operand)
      aliases.addAlias({op->getResult(0), BufferRelation::Equivalent});
    for (const Value result : op->getResults())
      if (!updated && llvm::any_of(result.getUses(), gg::mayDefer))
        aliases.addAlias({result, BufferRelation::Unknown, /*isDefinite=*/false});
    return aliases;
  }

  LogicalResult verifyAnalysis(Operation *op, const AnalysisState &) const {
    return gg::verifyConstants(op);
  }

  LogicalResult resolveConflicts(Operation *op, RewriterBase &rewriter,
                                 const AnalysisState &analysis,
                                 const BufferizationState &state) const {
    auto overlaps = [&](Value destination) {
      return destination && isa<TensorType>(destination.getType()) &&
             llvm::any_of(op->getOperands(), [&](Value operand) {
               return analysis.areAliasingBufferizedValues(destination, operand);
             });
    };
    const auto destinations = llvm::map_to_vector(op->getResults(), gg::findDestination);
    if (llvm::none_of(destinations, overlaps) &&
        llvm::any_of(destinations, [](Value one) { return bool(one); }))
      rewriter.modifyOpInPlace(op, [&] { op->setAttr(kApartAttribute, rewriter.getUnitAttr()); });
    return cast<BufferizableOpInterface>(op).resolveTensorOpOperandConflicts(rewriter, analysis,
                                                                             state);
  }

  /// A new buffer has the identity layout, in the memory space of the first operand.
  FailureOr<BufferLikeType> getBufferType(Operation *op, Value result,
                                          const BufferizationOptions &options,
                                          const BufferizationState &state,
                                          SmallVector<Value> &stack) const {
    OpOperand *updated = gg::findInPlaceOperand(op);
    FailureOr<BufferLikeType> type = bufferization::getBufferType(
        updated ? updated->get() : op->getOperand(0), options, state, stack);
    if (updated || failed(type))
      return type;
    return cast<BufferLikeType>(getMemRefTypeWithStaticIdentityLayout(
        cast<TensorType>(result.getType()), cast<BaseMemRefType>(*type).getMemorySpace()));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options, BufferizationState &state) const {
    return WithinBufferization(rewriter, options, state).lower(op);
  }
};

template <typename... Ops>
void attachModels(MLIRContext &context) {
  (Ops::template attachInterface<Model<Ops>>(context), ...);
}

} // namespace

void gg::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, GroupedMMDialect *) {
    context->loadDialect<BufferizationDialect, memref::MemRefDialect>();
    attachModels<AmaxOp, CombineOp, DequantizeOp, EpilogueOp, GatherOp, HistogramOp, MatmulOp,
                 MoeBackwardOp, MoeOp, QuantizeOp, RouteOp, ScatterOp, SumRowsOp>(*context);
  });
}
