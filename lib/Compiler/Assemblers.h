//===- Assemblers.h - From LLVM's output to a loadable binary ---*- C++ -*-===//

#ifndef GG_LIB_COMPILER_ASSEMBLERS_H
#define GG_LIB_COMPILER_ASSEMBLERS_H

#include "gg/Runtime/Status.h"

#include "llvm/ADT/StringRef.h"

#include <vector>

namespace gg {

/// The copies of ptxas on this machine, in the order in which to try them. It must run inside
/// `isolate`, as it holds a lock of the loader that a fork would leave taken.
std::vector<std::string> findPtxas();

/// Makes a cubin. What ptxas says is added to `log`, whether it succeeds or not.
Result<std::string> runPtxas(llvm::StringRef program, llvm::StringRef ptx, llvm::StringRef chip,
                             std::string &log);

/// Links one object into a shared object, which for an AMD GPU is an hsaco. Only the host has a
/// loader that can resolve what is left undefined.
Result<std::string> linkSharedObject(llvm::StringRef object, bool allowUndefined);

} // namespace gg

#endif // GG_LIB_COMPILER_ASSEMBLERS_H
