gg_mlir_library(GGPipeline Pipeline.cpp
  LINK GGGroupedMMTransforms GGTileTransforms GGTileToLLVM MLIRTransforms)
