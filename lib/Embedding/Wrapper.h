//===- Wrapper.h - A function that calls libgg's entry point ----*- C++ -*-===//

#ifndef GG_LIB_EMBEDDING_WRAPPER_H
#define GG_LIB_EMBEDDING_WRAPPER_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

namespace gg {

/// A function of the call's buffers, so that the passes after this one see which of them it uses.
mlir::FailureOr<mlir::func::FuncOp> createWrapper(grouped_mm::CallOp call, bool packedFp4,
                                                  mlir::SymbolTable &symbols);

} // namespace gg

#endif // GG_LIB_EMBEDDING_WRAPPER_H
