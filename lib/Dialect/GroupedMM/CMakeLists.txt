gg_mlir_library(GGGroupedMMDialect Expect.cpp ResultVerifier.cpp SourceVerifier.cpp Fusion.cpp GroupedMM.cpp RowOps.cpp Verifier.cpp
  LINK GGOffsets MLIRIR MLIRSideEffectInterfaces)

gg_mlir_library(GGGroupedMMTransforms ConfigModel.cpp Eligibility.cpp Finish.cpp Frame.cpp
  Prepare.cpp Tiling.cpp VerifyConfig.cpp WarpGroupModel.cpp WarpModel.cpp
  Rows/Combine.cpp Rows/Encode.cpp Rows/LowerRows.cpp Rows/Quantize.cpp Rows/Route.cpp
  Rows/RowKernel.cpp
  LINK GGGroupedMMDialect GGTileDialect MLIRPass)
