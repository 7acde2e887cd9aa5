//===- KnownAnswer.h - Checking a kernel on a chip that no test has met --*- C++ -*-===//

#ifndef GG_LIB_COMPILER_KNOWNANSWER_H
#define GG_LIB_COMPILER_KNOWNANSWER_H

#include "gg/Compiler/Compiler.h"

namespace gg {

using Loader = Result<std::unique_ptr<Executable>> (*)(const CompileRequest &, const LaunchPlan &,
                                                       Artifact &);

/// The same code, which before its first launch on such a device runs one of its kind on seeded
/// operands. If that differs from the reference, it refuses every launch, unless it uses tensor
/// memory and can give way to a kernel that does not. `request` is its source.
std::unique_ptr<Executable> withKnownAnswer(std::unique_ptr<Executable> executable,
                                            const CompileRequest &request, Loader load);

} // namespace gg

#endif // GG_LIB_COMPILER_KNOWNANSWER_H
