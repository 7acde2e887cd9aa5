//===- Jit.h - Loading the CPU's code with ORC ------------------*- C++ -*-===//

#ifndef GG_LIB_COMPILER_JIT_H
#define GG_LIB_COMPILER_JIT_H

#include "gg/Runtime/Executable.h"

#include "llvm/ADT/StringRef.h"

namespace gg {

/// Links an object of the "cpu" target into this process. It must run inside `isolate`.
Result<std::unique_ptr<Executable>> loadObject(llvm::StringRef object, llvm::StringRef entry);

} // namespace gg

#endif // GG_LIB_COMPILER_JIT_H
