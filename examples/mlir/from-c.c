/* Reads grouped_mm IR through MLIR's C API, as a binding for another language would. */

#include <gg-c/Dialect.h>

#include <mlir-c/Pass.h>

#include <stdio.h>

static const char *const kFunction =
    "func.func @f(%x: tensor<8x4xf32>, %w: tensor<2x4x3xf32>) -> tensor<8x3xf32> {"
    "  %y = grouped_mm.matmul %x, %w sizes [3, 5]"
    "      : tensor<8x4xf32>, tensor<2x4x3xf32> -> tensor<8x3xf32>"
    "  return %y : tensor<8x3xf32>"
    "}";

static void print(MlirStringRef text, void *file) { fwrite(text.data, 1, text.length, file); }

int main(void) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__grouped_mm__(), registry);
  /* Only a program that runs gg's passes needs these. */
  ggMlirRegisterDialects(registry);
  ggMlirRegisterPasses();

  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  MlirModule module = mlirModuleCreateParse(context, mlirStringRefCreateFromCString(kFunction));
  MlirPassManager passes = mlirPassManagerCreate(context);
  if (mlirModuleIsNull(module) ||
      mlirLogicalResultIsFailure(mlirOpPassManagerAddPipeline(
          mlirPassManagerGetAsOpPassManager(passes),
          mlirStringRefCreateFromCString("gg-convert-to-linalg"), print, stderr)) ||
      mlirLogicalResultIsFailure(mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module))))
    return 1;
  mlirOperationPrint(mlirModuleGetOperation(module), print, stdout);

  mlirPassManagerDestroy(passes);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return 0;
}
