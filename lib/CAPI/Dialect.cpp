//===- Dialect.cpp - The grouped_mm dialect in MLIR's C API ---------------===//

#include "gg-c/Dialect.h"

#include "gg/Compiler/Pipeline.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Embedding/RuntimeCalls.h"

#include "mlir/CAPI/Registration.h"

// NOLINTNEXTLINE(clang-diagnostic-reserved-*): MLIR chooses the name.
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(GroupedMM, grouped_mm, gg::grouped_mm::GroupedMMDialect)

void ggMlirRegisterDialects(MlirDialectRegistry registry) {
  gg::registerDialects(*unwrap(registry));
  gg::registerBufferizationModels(*unwrap(registry));
}

void ggMlirRegisterPasses() {
  gg::registerPasses();
  gg::registerLowerToRuntimeCallsPass();
}
