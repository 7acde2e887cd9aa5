gg_mlir_library(GGElementwise Body.cpp Generalize.cpp LoopNest.cpp LowerElementwise.cpp
  Merge.cpp Runs.cpp
  LINK GGGroupedMMTransforms MLIRAffineUtils MLIRFuncDialect MLIRLinalgDialect MLIRMathDialect MLIRPass
    MLIRTensorDialect)
