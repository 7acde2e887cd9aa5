//===- Processor.h - What the CPU target's code may ask for -----*- C++ -*-===//

#ifndef GG_RUNTIME_PROCESSOR_H
#define GG_RUNTIME_PROCESSOR_H

#include "gg/Runtime/Status.h"

#include <vector>

namespace gg {

/// An extension of x86-64 or AArch64. The compiler uses no others, so a plan can name all that its
/// code needs.
struct Extension {
  /// LLVM's.
  const char *name;
  /// This processor has it, and the system lets it be used.
  bool usable;
};

const std::vector<Extension> &allExtensions();

/// Names those that this processor lacks.
Status checkExtensions(const std::vector<std::string> &needed);

} // namespace gg

#endif // GG_RUNTIME_PROCESSOR_H
