//===- Jit.h - Linking an object into this process --------------*- C++ -*-===//

#ifndef GG_JIT_JIT_H
#define GG_JIT_JIT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <vector>

namespace gg {

/// What an object may call, beside what the process exports.
struct Imports {
  std::vector<std::pair<llvm::StringRef, void *>> functions;
  /// Shared libraries. One that is missing is passed over.
  std::vector<const char *> libraries;
};

struct LinkedObject {
  /// The code stays in memory for as long as this lives.
  std::shared_ptr<void> owner;
  /// Of the symbols that were asked for, in order.
  llvm::SmallVector<void *, 2> addresses;
};

/// LLVM's back end for this processor must have been initialised.
llvm::Expected<LinkedObject> linkInProcess(llvm::StringRef object, const Imports &imports,
                                           llvm::ArrayRef<llvm::StringRef> symbols);

} // namespace gg

#endif // GG_JIT_JIT_H
