# The conversion to linalg expands blocks, and forming kernels uses that conversion.
gg_mlir_library(GGBlocks BlockBuilder.cpp Derivative.cpp ExpandBackward.cpp ExpandBlocks.cpp
  Views.cpp
  LINK GGGroupedMMDialect MLIRLinalgDialect MLIRMathDialect MLIRPass)

gg_mlir_library(GGPrograms FormKernels.cpp InlineCalls.cpp
  Kernels.cpp Lengths.cpp Planner.cpp Quantized.cpp
  SplitOff.cpp Storage.cpp UnpackTokens.cpp Variants.cpp
  LINK GGElementwise GGGroupedMMToLinalg GGGroupedMMTransforms GGLaunchPlan
    MLIRFuncDialect MLIRLinalgDialect
    MLIRMathDialect MLIRTransformUtils)
