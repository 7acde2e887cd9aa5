gg_mlir_library(GGTileDialect Divisibility.cpp Emitter.cpp Generated.cpp Tile.cpp
  LINK GGConfig MLIRInferTypeOpInterface MLIRMathDialect MLIRMemRefDialect MLIRSCFDialect MLIRVectorDialect)

gg_mlir_library(GGTileTransforms
  Transforms/CheckOffsets.cpp Transforms/DeferStores.cpp Transforms/ElidePadding.cpp
  Transforms/Mask.cpp
  Transforms/Prefetch.cpp Transforms/Schedule.cpp Transforms/SpecializeWarps.cpp
  Transforms/StageLoads.cpp
  Lanes/Access.cpp Lanes/Copies.cpp Lanes/Distribute.cpp Lanes/Dots.cpp Lanes/Layouts.cpp
  Lanes/BulkCopies.cpp Lanes/Epilogue.cpp Lanes/Exchange.cpp Lanes/Fragments.cpp Lanes/Loaders.cpp
  Lanes/Fill.cpp Lanes/Scales.cpp Lanes/Unpack.cpp
  Lanes/Stores.cpp Lanes/Structure.cpp Lanes/Vectorize.cpp
  LINK GGTileDialect MLIRPass MLIRSCFTransforms MLIRTransformUtils)
