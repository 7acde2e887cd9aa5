//===- gg-opt.cpp - mlir-opt with gg's dialects and passes ----------------===//

#include "../Tool.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int ggToolOpt(int argc, char **argv) {
  mlir::DialectRegistry registry;
  gg::registerDialects(registry);
  gg::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "gg's optimiser driver", registry));
}
