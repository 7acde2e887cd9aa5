//===- Activations.h - A block's activation, by name or from IR -*- C++ -*-===//

#ifndef GG_LIB_CALLS_ACTIVATIONS_H
#define GG_LIB_CALLS_ACTIVATIONS_H

#include "mlir/IR/Builders.h"

namespace gg::calls {

/// Fills the region of a `moe`, or of a `moe_backward`, as `GgMoeOptions::activation` says. The
/// result tells whether the region states its own derivative.
mlir::FailureOr<bool> buildActivation(mlir::ImplicitLocOpBuilder &b, mlir::Region &region,
                                      llvm::StringRef activation, bool gated, bool backward);

} // namespace gg::calls

#endif // GG_LIB_CALLS_ACTIVATIONS_H
