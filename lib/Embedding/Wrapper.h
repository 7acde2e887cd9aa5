//===- Wrapper.h - A function that calls libgg's entry point ----*- C++ -*-===//

#ifndef GG_LIB_EMBEDDING_WRAPPER_H
#define GG_LIB_EMBEDDING_WRAPPER_H

#include "gg/Dialect/GroupedMM/Fusion.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

namespace gg {

/// A function of the buffers, so that the passes after this one see which of them a call uses.
/// A call that fails makes NaN of those that are `written`.
mlir::FailureOr<mlir::func::FuncOp> createWrapper(const grouped_mm::Fusion &fusion,
                                                  mlir::TypeRange buffers,
                                                  llvm::ArrayRef<bool> written,
                                                  mlir::SymbolTable &symbols);

} // namespace gg

#endif // GG_LIB_EMBEDDING_WRAPPER_H
