gg_mlir_library(GGRuntimeCalls RuntimeCalls.cpp
  LINK GGGroupedMMDialect MLIRArithDialect MLIRBufferizationDialect MLIRFuncDialect
    MLIRLLVMDialect MLIRMemRefDialect MLIRPass)
