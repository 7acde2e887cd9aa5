//===- ControlFlow.cpp - Loops and branches around tiles ------------------===//

#include "ControlFlow.h"

#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace gg::tile;

LogicalResult gg::tile::inlineWork(KernelOp kernel) {
  if (holds<PadOp, CropOp, CheckOp, ForTilesOp>(kernel))
    return kernel.emitOpError("has no schedule yet; run --gg-mask and --gg-schedule first");
  for (WorkOp work : collect<WorkOp>(kernel)) {
    IRRewriter(work).inlineBlockBefore(work.getBody(), work, work.getTile());
    work.erase();
  }
  return success();
}

Value gg::tile::wrapPieces(Emitter &e, Type tile, ValueRange pieces) {
  return e.make<UnrealizedConversionCastOp>(tile, pieces).getResult(0);
}

LogicalResult gg::tile::passPieces(KernelOp kernel,
                                   function_ref<SmallVector<Type>(ShapedType)> pieceTypes) {
  TypeConverter converter;
  converter.addConversion([](Type type) { return type; });
  converter.addConversion([&](RankedTensorType type, SmallVectorImpl<Type> &pieces) {
    pieces.append(pieceTypes(type));
    return success();
  });
  RewritePatternSet patterns(kernel.getContext());
  ConversionTarget target(*kernel.getContext());
  target.addLegalOp<KernelOp, UnrealizedConversionCastOp>();
  target.markUnknownOpDynamicallyLegal([&](Operation *op) { return converter.isLegal(op); });
  scf::populateSCFStructuralTypeConversions(converter, patterns);
  ConversionConfig options;
  options.buildMaterializations = false;
  if (failed(applyFullConversion(kernel, target, std::move(patterns), options)))
    return failure();
  reconcileUnrealizedCasts(collect<UnrealizedConversionCastOp>(kernel));
  removeDeadCode(kernel);
  return success();
}
