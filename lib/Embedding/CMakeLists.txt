gg_mlir_library(GGRuntimeCalls Bufferization.cpp BufferLowering.cpp RuntimeCalls.cpp Unit.cpp
  Wrapper.cpp
  LINK GGGroupedMMDialect MLIRArithDialect MLIRBufferizationDialect MLIRFuncDialect MLIRLinalgDialect
    MLIRLLVMDialect MLIRMemRefDialect MLIRParser MLIRPass)
