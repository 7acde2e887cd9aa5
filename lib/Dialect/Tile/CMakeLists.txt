gg_mlir_library(GGTileDialect Access.cpp Dialect.cpp Divisibility.cpp Emitter.cpp Encode.cpp
  Tile.cpp Types.cpp
  Verifiers/Kernels.cpp Verifiers/Lanes.cpp Verifiers/Stages.cpp Verifiers/TensorMemory.cpp
  Verifiers/Tiles.cpp
  LINK GGConfig MLIRInferTypeOpInterface MLIRMathDialect MLIRMemRefDialect MLIRSCFDialect MLIRVectorDialect)

gg_mlir_library(GGTileTransforms
  Transforms/CheckOffsets.cpp Transforms/DeferStores.cpp Transforms/ElidePadding.cpp
  Transforms/Mask.cpp
  Transforms/Prefetch.cpp Transforms/Schedule.cpp Transforms/SpecializeWarps.cpp
  Transforms/SplitProducts.cpp Transforms/StageLoads.cpp Transforms/StagedLoop.cpp
  Lanes/AssignLayouts.cpp Transforms/AllocateShared.cpp
  Lanes/Copies.cpp Lanes/Distribute.cpp Lanes/Dots.cpp Lanes/Layouts.cpp
  Lanes/BulkCopies.cpp Lanes/Epilogue.cpp Lanes/Exchange.cpp Lanes/Fragments.cpp Lanes/Loaders.cpp
  Lanes/Codes.cpp Lanes/Fill.cpp Lanes/Folds.cpp Lanes/Scales.cpp Lanes/Unpack.cpp
  Lanes/Stores.cpp Lanes/TensorMemory.cpp Lanes/ControlFlow.cpp Lanes/Vectorize.cpp
  Lanes/BlockSteps.cpp Lanes/Panels.cpp Lanes/Steps.cpp Lanes/VectorSteps.cpp
  LINK GGTileDialect MLIRPass MLIRSCFTransforms MLIRTransformUtils)
