//===- MemoryCache.h - The programs that this process has -------*- C++ -*-===//

#ifndef GG_LIB_COMPILER_MEMORYCACHE_H
#define GG_LIB_COMPILER_MEMORYCACHE_H

#include "gg/Compiler/Compiler.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace gg {

/// Calls `make` unless someone still holds this request's program, or has asked to `keep` it.
/// Callers of one request wait for one call; different requests are made side by side.
Result<std::shared_ptr<const Program>>
findInMemory(const CompileRequest &request, bool keep,
             llvm::function_ref<Result<std::shared_ptr<const Program>>()> make);

} // namespace gg

#endif // GG_LIB_COMPILER_MEMORYCACHE_H
