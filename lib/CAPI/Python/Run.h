//===- Run.h - From a framework's tensors to launches -----------*- C++ -*-===//

#ifndef GG_LIB_CAPI_PYTHON_RUN_H
#define GG_LIB_CAPI_PYTHON_RUN_H

#include "Tensors.h"

namespace gg::python {

// `tensors` is a tuple of tensors and None. A tuple among them holds `separate` matrices.

/// A list of the results that come after the tensors. None, with nothing done, for matrices that a
/// kernel cannot write where they lie.
Result<Owned> runCall(const Framework &framework, CallKind kind, const void *options,
                      Object *tensors);
Result<Owned> runKernel(const Framework &framework, const GgKernel &kernel, Object *tensors);

} // namespace gg::python

#endif // GG_LIB_CAPI_PYTHON_RUN_H
