gg_mlir_library(GGGroupedMMOffsets Sizes.cpp VerifyOffsets.cpp
  LINK GGGroupedMMDialect MLIRAnalysis MLIRLinalgDialect MLIRPass MLIRSCFDialect)
