//===- Isolation.h - Keeping LLVM from harming its host ---------*- C++ -*-===//

#ifndef GG_COMPILER_ISOLATION_H
#define GG_COMPILER_ISOLATION_H

#include "gg/Runtime/Status.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace gg {

enum class LlvmAccess {
  Shared,
  /// For lld, which is not reentrant and resets every one of LLVM's global options.
  Exclusive,
};

/// Runs `work` with LLVM set up, on a thread with a large stack. A fatal error in LLVM becomes a
/// failure, and leaks what `work` had allocated. A fork waits for it. Calls must not be nested.
Status isolate(LlvmAccess access, llvm::function_ref<Status()> work);

} // namespace gg

#endif // GG_COMPILER_ISOLATION_H
