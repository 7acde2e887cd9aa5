gg_mlir_library(GGCalls Activations.cpp Block.cpp Calls.cpp Copies.cpp Formats.cpp Functions.cpp
  Layouts.cpp Operands.cpp Planner.cpp Product.cpp Quantize.cpp Rows.cpp
  LINK GGCompiler)
