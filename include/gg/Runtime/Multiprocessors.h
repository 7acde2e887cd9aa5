//===- Multiprocessors.h - How much of a device launches use ----*- C++ -*-===//
//
// The limit is the process's and not a thread's: a framework runs its backward pass on threads that
// the user never sees.
//
//===----------------------------------------------------------------------===//

#ifndef GG_RUNTIME_MULTIPROCESSORS_H
#define GG_RUNTIME_MULTIPROCESSORS_H

#include "gg/Runtime/Status.h"

namespace gg {

/// The limit, or 0 if there is none. Until one is set, it is that of GG_MULTIPROCESSOR_LIMIT.
Result<int> multiprocessorLimit();
Status setMultiprocessorLimit(int limit);

} // namespace gg

#endif // GG_RUNTIME_MULTIPROCESSORS_H
