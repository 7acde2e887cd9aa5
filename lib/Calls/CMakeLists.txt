gg_mlir_library(GGCalls Activations.cpp Block.cpp BlockChecks.cpp Calls.cpp Copies.cpp Errors.cpp Formats.cpp
  Functions.cpp GroupTiles.cpp Layouts.cpp Maps.cpp Operands.cpp Planner.cpp Product.cpp Quantize.cpp
  Recipes.cpp Rows.cpp Separate.cpp TraceRules.cpp Traces.cpp
  LINK GGCompiler)
