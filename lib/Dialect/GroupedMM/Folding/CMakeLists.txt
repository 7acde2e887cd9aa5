gg_mlir_library(GGFolding BuildEpilogue.cpp Chain.cpp FoldElementwise.cpp Zeros.cpp
  LINK GGGroupedMMDialect MLIRArithDialect MLIRLinalgDialect MLIRMathDialect MLIRPass MLIRTensorDialect)
