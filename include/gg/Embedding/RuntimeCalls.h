//===- RuntimeCalls.h - grouped_mm inside another pipeline ------*- C++ -*-===//

#ifndef GG_EMBEDDING_RUNTIMECALLS_H
#define GG_EMBEDDING_RUNTIMECALLS_H

#include "mlir/Pass/Pass.h"

namespace gg {

/// `createLowerToRuntimeCallsPass` and `registerLowerToRuntimeCallsPass`.
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gg/Embedding/RuntimeCalls.h.inc"

/// Lets one-shot bufferization turn the dialect's ops into `grouped_mm.call`.
void registerBufferizationModels(mlir::DialectRegistry &registry);

} // namespace gg

#endif // GG_EMBEDDING_RUNTIMECALLS_H
