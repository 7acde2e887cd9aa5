// Someone else's MLIR tool, which has gg's dialect and passes beside linalg.

#include "gg/Compiler/Pipeline.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Embedding/RuntimeCalls.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<gg::grouped_mm::GroupedMMDialect, mlir::bufferization::BufferizationDialect,
                  mlir::func::FuncDialect, mlir::linalg::LinalgDialect, mlir::arith::ArithDialect,
                  mlir::tensor::TensorDialect>();
  gg::registerBufferizationModels(registry);
  gg::registerLowerToRuntimeCallsPass();

  // Only a tool that runs gg's own pipeline, down to kernels, needs these.
  gg::registerDialects(registry);
  gg::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "An embedder of gg", registry));
}
