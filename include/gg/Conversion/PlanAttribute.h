//===- PlanAttribute.h - Where a kernel's launch plan is kept ---*- C++ -*-===//

#ifndef GG_CONVERSION_PLANATTRIBUTE_H
#define GG_CONVERSION_PLANATTRIBUTE_H

#include "llvm/ADT/StringExtras.h"

namespace gg {

/// A conversion leaves the launch plan, as JSON, in a string attribute of this name on each kernel.
constexpr llvm::StringLiteral kLaunchPlanAttribute = "gg.launch_plan";

/// The letters of a function's name that its kernel's name keeps.
constexpr size_t kLongestEntry = 100;

/// A name that every assembler takes, and that is no function of the C library.
inline std::string entryName(llvm::StringRef function) {
  std::string name = function.starts_with("gg_") ? "" : "gg_";
  for (const char letter : function.take_front(kLongestEntry))
    name += llvm::isAlnum(letter) ? letter : '_';
  return name;
}

} // namespace gg

#endif // GG_CONVERSION_PLANATTRIBUTE_H
