//===- Passes.h - From the tile dialect to the LLVM dialect ------ -*- C++ -*-===//

#ifndef GG_CONVERSION_PASSES_H
#define GG_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace gg {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gg/Conversion/Passes.h.inc"

} // namespace gg

#endif // GG_CONVERSION_PASSES_H
