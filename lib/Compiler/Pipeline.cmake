gg_mlir_library(GGPipeline Pipeline.cpp
  LINK GGElementwise GGFolding GGGroupedMMToLinalg GGGroupedMMTransforms GGPrograms
    GGTileTransforms GGTileToLLVM MLIRFuncInlinerExtension MLIRTransforms)
