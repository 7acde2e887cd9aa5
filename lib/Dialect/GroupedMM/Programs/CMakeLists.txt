gg_mlir_library(GGPrograms Derivative.cpp ExpandBlocks.cpp FormKernels.cpp InlineCalls.cpp
  Kernels.cpp Lengths.cpp Planner.cpp SplitOff.cpp Storage.cpp Variants.cpp Views.cpp
  LINK GGElementwise GGGroupedMMToLinalg GGGroupedMMTransforms GGLaunchPlan
    MLIRFuncDialect MLIRLinalgDialect
    MLIRMathDialect MLIRTransformUtils)
