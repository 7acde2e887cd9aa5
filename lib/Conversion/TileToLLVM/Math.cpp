//===- Math.cpp - Functions of floats, without a library ------------------===//

#include "KernelLowering.h"

using namespace mlir;

LogicalResult gg::lowerMath(LLVM::LLVMFuncOp function, const Target &target) { return success(); }

void gg::addMathPatterns(LLVMTypeConverter &converter, RewritePatternSet &patterns) {}
