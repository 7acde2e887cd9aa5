gg_mlir_library(GGGroupedMMDialect GroupedMM.cpp Verifier.cpp
  LINK GGOffsets MLIRIR MLIRSideEffectInterfaces)
