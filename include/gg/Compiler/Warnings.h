//===- Warnings.h - Trouble that gg can work around -------------*- C++ -*-===//

#ifndef GG_COMPILER_WARNINGS_H
#define GG_COMPILER_WARNINGS_H

#include <optional>
#include <string>

namespace gg {

enum class Warning { Cache, Dump, Unchecked, Replaced, Ptxas };

/// Keeps the message for `takeWarning`, unless the process has had one of this kind.
void warnOnce(Warning kind, std::string message);
std::optional<std::string> takeWarning();

} // namespace gg

#endif // GG_COMPILER_WARNINGS_H
