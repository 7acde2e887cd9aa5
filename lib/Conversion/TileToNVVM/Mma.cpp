//===- Mma.cpp - Products of one warp -------------------------------------===//

#include "Mma.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

Value multiplyWide(KernelLowering &lowering, MmaOp op, const Values &sums, Type results) {
  Emitter &e = lowering.e;
  const MatrixInstruction &instruction = *op.getInstruction();
  const bool half = op.getA().getType().getElementType().isF16();
  const Type pair = half ? Type(VectorType::get(2, e.getF16Type())) : e.getI32Type();
  auto registersOf = [&](Value fragment) {
    return llvm::map_to_vector(lowering.toWords(fragment),
                               [&](Value word) { return lowering.bitcast(word, pair); });
  };
  const Values a = registersOf(op.getA()), b = registersOf(op.getB());
  const NVVM::MMATypes type = instruction.isTf32() ? NVVM::MMATypes::tf32
                              : half               ? NVVM::MMATypes::f16
                                                   : NVVM::MMATypes::bf16;
  return e.make<NVVM::MmaOp>(results, a, b, sums,
                             ArrayRef<int64_t>{instruction.m, instruction.n, instruction.k},
                             std::nullopt, std::nullopt, std::array{type, type},
                             std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
}

std::string intrinsicOf(const MatrixInstruction &instruction) {
  const std::string shape =
      llvm::formatv("m{0}n{1}k{2}.row.col", instruction.m, instruction.n, instruction.k);
  const bool fp4 = instruction.bits == 4;
  const StringRef types = fp4 ? "f32.e2m1.e2m1.f32" : "f32.e4m3.e4m3.f32";
  if (instruction.scaleBlock == 0)
    return llvm::formatv("llvm.nvvm.mma.{0}.{1}", shape, types);
  return llvm::formatv("llvm.nvvm.mma.block.scale.{0}.{1}.scale.{2}x.{3}.{4}", shape,
                       fp4 ? "mxf4nvf4" : "mxf8f6f4", instruction.k / instruction.scaleBlock, types,
                       instruction.powerOfTwoScales ? "ue8m0" : "ue4m3");
}

/// `nvvm.mma.sync` takes neither FP8 nor FP4.
Value multiplyNarrow(KernelLowering &lowering, MmaOp op, const Values &sums, Type results) {
  Emitter &e = lowering.e;
  Values operands = lowering.toWords(op.getA());
  operands.append(lowering.toWords(op.getB()));
  operands.append(sums);
  // The selectors pick the low bytes, of the first lanes of each quad.
  for (const Value scales : {op.getAScale(), op.getBScale()})
    if (scales)
      operands.append({lowering.toLowBytes(scales), e.integer(0, 16), e.integer(0, 16)});
  const StringAttr name = e.getStringAttr(intrinsicOf(*op.getInstruction()));
  return e.make<LLVM::CallIntrinsicOp>(results, name, operands).getResult(0);
}

} // namespace

Value gg::lowerMmaSync(KernelLowering &lowering, MmaOp op) {
  const Values sums = lowering.e.make<vector::ToElementsOp>(op.getSums()).getResults();
  const Type type = structOf(sums.size(), lowering.e.getF32Type());
  const auto multiply = op.getInstruction()->bits >= 16 ? multiplyWide : multiplyNarrow;
  return lowering.fromWords(lowering.unpack(multiply(lowering, op, sums, type)), op.getType());
}
