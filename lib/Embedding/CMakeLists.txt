gg_mlir_library(GGRuntimeCalls Outline.cpp RuntimeCalls.cpp
  LINK GGGroupedMMDialect MLIRArithDialect MLIRBufferizationDialect MLIRFuncDialect
    MLIRLLVMDialect MLIRMemRefDialect MLIRPass)
