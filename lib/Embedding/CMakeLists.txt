gg_mlir_library(GGRuntimeCalls Outline.cpp RuntimeCalls.cpp Wrapper.cpp
  LINK GGGroupedMMDialect MLIRArithDialect MLIRBufferizationDialect MLIRFuncDialect
    MLIRLLVMDialect MLIRMemRefDialect MLIRPass)
