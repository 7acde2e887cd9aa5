//===- Files.h - Whole files ------------------------------------*- C++ -*-===//

#ifndef GG_COMPILER_FILES_H
#define GG_COMPILER_FILES_H

#include "gg/Runtime/Status.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"

namespace gg {

/// Stops once it has more than `limit` bytes, so the caller can refuse a file that never ends.
Result<std::string> readAll(int descriptor, size_t limit = SIZE_MAX);
Result<std::string> readFile(const llvm::Twine &path, size_t limit = SIZE_MAX);

/// Closes the descriptor, which is when some file systems report that they are full.
Status writeAndClose(int descriptor, llvm::StringRef contents);
Status writeFile(const llvm::Twine &path, llvm::StringRef contents);

/// The value of an environment variable. One that is not set is empty.
llvm::StringRef environment(const char *name);

} // namespace gg

#endif // GG_COMPILER_FILES_H
