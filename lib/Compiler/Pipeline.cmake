gg_mlir_library(GGPipeline Pipeline.cpp
  LINK GGElementwise GGFolding GGGroupedMMTransforms GGTileTransforms GGTileToLLVM
    MLIRFuncInlinerExtension MLIRTransforms)
