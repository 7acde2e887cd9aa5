/*===- Dialect.h - The grouped_mm dialect in MLIR's C API ---------*- C -*-===*\
|* These work on your MLIR, so they are in the archive gg::DialectCAPI, and   *|
|* not in libgg, which hides an MLIR of its own.                              *|
\*===----------------------------------------------------------------------===*/

#ifndef GG_C_DIALECT_H
#define GG_C_DIALECT_H

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTNEXTLINE(clang-diagnostic-reserved-*): MLIR chooses the name. */
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(GroupedMM, grouped_mm);

/* Adds the dialects that gg's passes read and write, and what one-shot bufferization needs. */
MLIR_CAPI_EXPORTED void ggMlirRegisterDialects(MlirDialectRegistry registry);
/* Lets the text of a pipeline name gg's passes. */
MLIR_CAPI_EXPORTED void ggMlirRegisterPasses(void);

#ifdef __cplusplus
}
#endif

#endif /* GG_C_DIALECT_H */
