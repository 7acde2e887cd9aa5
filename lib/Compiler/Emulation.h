//===- Emulation.h - The emulator as a device -------------------*- C++ -*-===//

#ifndef GG_LIB_COMPILER_EMULATION_H
#define GG_LIB_COMPILER_EMULATION_H

#include "gg/Runtime/Executable.h"

#include "llvm/ADT/StringRef.h"

namespace llvm {
class Module;
} // namespace llvm

namespace gg {

struct Target;

Status checkEmulated(const Target &target);

// These must run inside `isolate`.

/// Turns the module that would go to a GPU's back end into an object for this processor.
Result<std::string> compileEmulated(llvm::Module &module, const LaunchPlan &plan);
Result<std::unique_ptr<Executable>> loadEmulated(llvm::StringRef object, const LaunchPlan &plan);

} // namespace gg

#endif // GG_LIB_COMPILER_EMULATION_H
