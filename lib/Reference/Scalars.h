//===- Scalars.h - What the arith and math ops mean -------------*- C++ -*-===//

#ifndef GG_LIB_REFERENCE_SCALARS_H
#define GG_LIB_REFERENCE_SCALARS_H

#include "Bound.h"

#include "mlir/IR/Operation.h"

namespace gg::trial {

/// Of a scalar, or of a tensor's elements. Null for integers.
const llvm::fltSemantics *semanticsOf(mlir::Type type);
/// Of a float with these semantics, or without any of an integer.
Number toNumber(const llvm::APInt &bits, const llvm::fltSemantics *semantics);
/// What bits of zero mean: f8E8M0FNU has no zero.
Number zeroOf(mlir::Type type);

/// What an op computes of scalars, or of each element. It has no `apply` if that is not known.
Step stepFor(mlir::Operation &op);

} // namespace gg::trial

#endif // GG_LIB_REFERENCE_SCALARS_H
