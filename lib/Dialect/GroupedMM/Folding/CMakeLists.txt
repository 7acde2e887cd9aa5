gg_mlir_library(GGFolding Chain.cpp FoldElementwise.cpp Inliner.cpp Zeros.cpp
  LINK GGGroupedMMDialect MLIRArithDialect MLIRLinalgDialect MLIRPass MLIRTensorDialect)
