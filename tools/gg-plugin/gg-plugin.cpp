//===- gg-plugin.cpp - gg's dialects and passes, for stock mlir-opt -------===//

#include "gg-c/Dialect.h"

#include "mlir/CAPI/IR.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "gg", GG_VERSION,
          [](mlir::DialectRegistry *registry) { ggMlirRegisterDialects(wrap(registry)); }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "gg", GG_VERSION, ggMlirRegisterPasses};
}
