gg_mlir_library(GGGroupedMMDialect Expect.cpp Fusion.cpp Generated.cpp GroupedMM.cpp
  ResultVerifier.cpp RowOps.cpp SourceVerifier.cpp Verifier.cpp
  LINK GGOffsets MLIRIR MLIRSideEffectInterfaces)

gg_mlir_library(GGGroupedMMTransforms ConfigModel.cpp Eligibility.cpp Finish.cpp Frame.cpp
  Prepare.cpp Tiling.cpp VerifyConfig.cpp WarpGroupModel.cpp WarpModel.cpp
  Rows/Combine.cpp Rows/Encode.cpp Rows/LowerRows.cpp Rows/Quantize.cpp Rows/Route.cpp
  Rows/RowKernel.cpp
  LINK GGGroupedMMDialect GGTileDialect MLIRPass)
