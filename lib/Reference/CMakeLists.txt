gg_mlir_library(GGReference Bound.cpp Comparison.cpp Groups.cpp Operands.cpp Product.cpp
  Reference.cpp Rows.cpp Scalars.cpp Shapes.cpp Tensor.cpp Trial.cpp Upstream.cpp
  LINK GGGroupedMMDialect GGRuntime MLIRLinalgDialect)
