gg_mlir_library(GGGroupedMMDialect BlockOps.cpp Dialect.cpp Fusion.cpp GroupedMM.cpp
  MatmulVerifier.cpp ResultVerifier.cpp Retyping.cpp RowOps.cpp Shapes.cpp SourceVerifier.cpp
  TypeChecks.cpp
  LINK GGOffsets MLIRArithDialect MLIRIR MLIRSideEffectInterfaces MLIRTensorDialect)

add_subdirectory(Offsets)

gg_mlir_library(GGGroupedMMTransforms ConfigModel.cpp CpuModel.cpp Eligibility.cpp
  KernelBuilder.cpp SelectConfig.cpp TileEpilogue.cpp Tiling.cpp VerifyConfig.cpp WarpGroupModel.cpp WarpModel.cpp
  Rows/Combine.cpp Rows/LowerRows.cpp Rows/Quantize.cpp Rows/Route.cpp
  Rows/RowKernel.cpp Rows/Unpack.cpp
  LINK GGGroupedMMDialect GGGroupedMMOffsets GGTileDialect MLIRPass)
