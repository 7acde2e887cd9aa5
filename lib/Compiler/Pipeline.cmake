gg_mlir_library(GGPipeline Pipeline.cpp
  LINK GGElementwise GGFolding GGGroupedMMToLinalg GGGroupedMMTransforms GGTileTransforms GGTileToLLVM
    MLIRFuncInlinerExtension MLIRTransforms)
