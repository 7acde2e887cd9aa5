//===- Rules.h - What the passes require of a configuration -----*- C++ -*-===//
//
// Users can pin any value, so everything that a later pass takes for granted is checked.
//
//===----------------------------------------------------------------------===//

#ifndef GG_TARGET_RULES_H
#define GG_TARGET_RULES_H

#include "gg/Target/Staging.h"

namespace gg {

struct Requirement {
  bool holds;
  llvm::StringRef text;
};

/// The text of a requirement that does not hold.
using Broken = std::optional<llvm::StringRef>;

Broken findBroken(llvm::ArrayRef<Requirement> requirements);

/// Each of these checks what the one before it does, and what its further arguments add.
Broken findBrokenRule(const TeamLayout &layout);
Broken findBrokenRule(const Config &config);
/// A tile's width lies along the axis `wide`.
Broken findBrokenRule(const Config &config, int wide);
/// Only for a GPU.
Broken findBrokenRule(const Config &config, int wide, const Formats &formats);

} // namespace gg

#endif // GG_TARGET_RULES_H
