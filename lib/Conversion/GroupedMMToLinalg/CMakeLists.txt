gg_mlir_library(GGGroupedMMToLinalg LoopBuilder.cpp GroupedMMToLinalg.cpp Groups.cpp Products.cpp
  Quantizing.cpp Rows.cpp
  LINK GGBlocks GGGroupedMMOffsets MLIRLinalgDialect MLIRMathDialect MLIRPass MLIRSCFDialect)
