//===- PlanAttribute.h - Where a kernel's launch plan is kept ---*- C++ -*-===//

#ifndef GG_CONVERSION_PLANATTRIBUTE_H
#define GG_CONVERSION_PLANATTRIBUTE_H

#include "llvm/ADT/StringRef.h"

namespace gg {

/// A conversion leaves the launch plan, as JSON, in a string attribute of this name on each kernel.
constexpr llvm::StringLiteral kLaunchPlanAttribute = "gg.launch_plan";

} // namespace gg

#endif // GG_CONVERSION_PLANATTRIBUTE_H
