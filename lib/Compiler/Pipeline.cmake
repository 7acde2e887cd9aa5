gg_mlir_library(GGPipeline Pipeline.cpp
  LINK GGFolding GGGroupedMMTransforms GGTileTransforms GGTileToLLVM MLIRFuncInlinerExtension
    MLIRTransforms)
