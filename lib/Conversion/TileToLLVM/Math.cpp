//===- Math.cpp - Arithmetic without a library ----------------------------===//

#include "Formulas.h"
#include "KernelLowering.h"

#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// The ops of `arith` and `math`, as they are now.
SmallVector<Operation *> arithmeticOf(Operation *function) {
  return llvm::filter_to_vector(collect<Operation *>(function), [](Operation *op) {
    return isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect());
  });
}

/// Whether every back end has the op for every floating-point type, without a library.
bool isNative(Operation *op) {
  return isa<arith::ArithDialect>(op->getDialect())
             ? !isa<arith::RemFOp>(op)
             : isa<math::AbsFOp, math::CopySignOp, math::FmaOp, math::IsNaNOp, math::IsInfOp,
                   math::IsFiniteOp, math::IsNormalOp, math::ClampFOp, math::AbsIOp,
                   math::CountLeadingZerosOp, math::CountTrailingZerosOp, math::CtPopOp>(op);
}

/// The same, for f32 and f64.
bool isNativeWhenWide(Operation *op) {
  return isNative(op) || isa<math::FloorOp, math::CeilOp, math::TruncOp, math::RoundOp,
                             math::RoundEvenOp, math::SqrtOp, math::RsqrtOp>(op);
}

/// LLVM would abort on these, or call a library.
LogicalResult checkSupported(Operation *op) {
  if (isa<math::IPowIOp, math::SincosOp, arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return op->emitOpError("is not supported in a kernel");
  if (auto narrow = dyn_cast<arith::TruncFOp>(op); narrow && narrow.getRoundingmode()) {
    if (narrow.getRoundingmode() != arith::RoundingMode::to_nearest_even)
      return op->emitOpError("can only round to nearest even in a kernel");
    narrow.removeRoundingmodeAttr();
  }
  const bool moves = isa<arith::ConstantOp, arith::BitcastOp, arith::SelectOp>(op);
  for (const Value value :
       llvm::concat<const Value>(Values(op->getOperands()), Values(op->getResults()))) {
    const Type type = getElementTypeOrSelf(value);
    if (auto vector = dyn_cast<ShapedType>(value.getType());
        vector && (!isa<VectorType>(vector) || vector.getRank() != 1))
      return op->emitOpError("on ") << value.getType() << " is not supported in a kernel";
    if (type.isIndex())
      continue;
    if (type.getIntOrFloatBitWidth() > 64 ||
        !(moves || isa<IntegerType, BFloat16Type, Float16Type, Float32Type, Float64Type>(type)))
      return op->emitOpError("on ") << type << " is not supported in a kernel";
    if (type.isF64() && !isNativeWhenWide(op))
      return op->emitOpError("on f64 is not supported in a kernel; compute it in f32");
  }
  return success();
}

bool isHalf(Type type) { return isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(type)); }

/// Functions of f16 and bf16 are computed in f32, and so are their conversions to and from f64 and
/// from integers.
void widenHalves(Operation *op, Backend backend) {
  auto isDouble = [](Type type) { return getElementTypeOrSelf(type).isF64(); };
  const SmallVector<Type> types = {op->getResult(0).getType(), op->getOperand(0).getType()};
  const bool converts = isa<arith::ExtFOp, arith::TruncFOp>(op) && llvm::any_of(types, isDouble);
  // For a CPU, LLVM makes calls of some, and on AArch64 it skips roundings in a chain of bf16.
  const bool hostErrs = backend == Backend::CPU &&
                        (isa<math::FmaOp, arith::MaxNumFOp, arith::MinNumFOp>(op) ||
                         (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>(op) &&
                          getElementTypeOrSelf(types[0]).isBF16()));
  if (isNative(op) && !converts && !hostErrs && !isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return;
  Emitter e(op);
  auto widened = [&](Value value) { return withElements(value.getType(), e.getF32Type()); };
  for (OpOperand &operand : op->getOpOperands())
    if (isHalf(operand.get().getType()))
      operand.set(e.make<arith::ExtFOp>(widened(operand.get()), operand.get()));
  e.setInsertionPointAfter(op);
  for (Value result : op->getResults())
    if (const Type type = result.getType(); isHalf(type)) {
      result.setType(widened(result));
      auto narrow = e.make<arith::TruncFOp>(type, result);
      result.replaceAllUsesExcept(narrow, narrow);
    }
}

/// A division of integers can trap, and lanes past a tile's edge compute on anything. Where it
/// would, it divides by 1. The compiler's own divisions are of indices.
void guardDivision(Operation *op) {
  const bool withSign =
      isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp>(op);
  if (!withSign && !isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    return;
  const Type type = op->getResult(0).getType();
  if (APInt known;
      getElementTypeOrSelf(type).isIndex() ||
      (matchPattern(op->getOperand(1), m_ConstantInt(&known)) && known.isStrictlyPositive()))
    return;
  Emitter e(op);
  const Value zero = e.make<arith::ConstantOp>(e.getZeroAttr(type));
  const Value one = e.make<arith::ConstantOp>(e.getOneAttr(type));
  auto equal = [&](Value x, Value y) -> Value {
    return e.make<arith::CmpIOp>(arith::CmpIPredicate::eq, x, y);
  };
  // A conversion or a shift out of range gives poison, which no comparison would catch.
  const Value dividend = e.make<LLVM::FreezeOp>(op->getOperand(0));
  const Value divisor = e.make<LLVM::FreezeOp>(op->getOperand(1));
  Value traps = equal(divisor, zero);
  if (withSign) {
    // The least integer is its own negation.
    const Value least = equal(e.make<arith::AddIOp>(dividend, dividend), zero);
    const Value negates = equal(e.make<arith::AddIOp>(divisor, one), zero);
    traps = e.make<arith::OrIOp>(traps, e.make<arith::AndIOp>(least, negates));
  }
  op->setOperands({dividend, e.make<arith::SelectOp>(traps, one, divisor)});
}

/// Ops that no upstream pattern takes; its one for `math.clampf` swaps the bounds.
void splitCompound(Operation *op) {
  Emitter e(op);
  const Value x = op->getOperand(0);
  if (auto clamp = dyn_cast<math::ClampFOp>(op))
    replace(op, {e.make<arith::MaximumFOp>(e.make<arith::MinimumFOp>(x, clamp.getMax()),
                                           clamp.getMin())});
  else if (isa<math::IsInfOp, math::IsNormalOp>(op))
    replace(op, {e.make<LLVM::IsFPClass>(op->getResult(0).getType(), x,
                                         isa<math::IsInfOp>(op) ? llvm::fcInf : llvm::fcNormal)});
}

void applyUpstreamExpansions(Operation *function) {
  RewritePatternSet patterns(function->getContext());
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef) { return true; });
  const auto pending = llvm::filter_to_vector(arithmeticOf(function), [](Operation *op) {
    return !isNativeWhenWide(op) ||
           isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op);
  });
  if (pending.empty())
    return;
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps).enableConstantCSE(false);
  // Whatever is left is reported by the conversion.
  (void)applyOpPatternsGreedily(pending, std::move(patterns), config);
}

} // namespace

LogicalResult gg::lowerMath(LLVM::LLVMFuncOp function, const Target &target) {
  for (Operation *op : arithmeticOf(function))
    if (failed(checkSupported(op)))
      return failure();
  auto forEach = [&](function_ref<void(Operation *)> rewrite) {
    for (Operation *op : arithmeticOf(function))
      if (op->getNumOperands() != 0)
        rewrite(op);
  };
  forEach([&](Operation *op) { widenHalves(op, target.backend); });
  forEach(guardDivision);
  forEach(splitCompound);
  forEach(relaxLogistic);
  forEach([&](Operation *op) {
    if (getElementTypeOrSelf(op->getResult(0)).isF32())
      if (const Value value = buildFormula(op, target.backend))
        replace(op, value);
  });
  applyUpstreamExpansions(function);
  return success();
}

void gg::addMathPatterns(LLVMTypeConverter &converter, RewritePatternSet &patterns) {
  populateMathToLLVMConversionPatterns(converter, patterns);
}
