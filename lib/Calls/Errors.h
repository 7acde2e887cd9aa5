//===- Errors.h - How errors speak of tensors -------------------*- C++ -*-===//
//
// Types have the names that PyTorch, JAX and NumPy share.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_CALLS_ERRORS_H
#define GG_LIB_CALLS_ERRORS_H

#include "Layouts.h"

namespace gg::calls {

constexpr GgType kFloats[] = {GG_BF16, GG_F16, GG_F32}, kIndices[] = {GG_I32, GG_I64};

std::string describe(GgType type);
std::string describe(llvm::ArrayRef<int64_t> shape);
std::string describe(GgType type, llvm::ArrayRef<int64_t> shape);
std::string either(llvm::ArrayRef<GgType> types);

/// No two indices of what is written may name one address.
Status checkNoRepeats(const std::string &name, const Tensor &tensor);

} // namespace gg::calls

#endif // GG_LIB_CALLS_ERRORS_H
