cmake_minimum_required(VERSION 3.22)
project(gg-example-mlir C CXX)

find_package(gg REQUIRED COMPONENTS MLIR)

add_executable(example-opt example-opt.cpp)
target_compile_features(example-opt PRIVATE cxx_std_17)
target_link_libraries(example-opt PRIVATE gg::Pipeline gg::RuntimeCalls MLIRLinalgDialect MLIROptLib)

# After gg's pass only upstream dialects are left, so upstream's tools do the rest.
set(tools ${LLVM_TOOLS_BINARY_DIR})
add_custom_command(OUTPUT layer.o DEPENDS layer.mlir example-opt VERBATIM
  COMMAND example-opt ${PROJECT_SOURCE_DIR}/layer.mlir --gg-lower-to-runtime-calls -o calls.mlir
  COMMAND ${tools}/mlir-opt calls.mlir -o llvm.mlir
    "--one-shot-bufferize=bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"
    --buffer-deallocation-pipeline --convert-linalg-to-loops --convert-scf-to-cf
    --expand-strided-metadata --convert-to-llvm --reconcile-unrealized-casts
  COMMAND ${tools}/mlir-translate llvm.mlir --mlir-to-llvmir -o layer.ll
  COMMAND ${tools}/llc layer.ll --relocation-model=pic --filetype=obj -o layer.o)

add_executable(layer main.c layer.o)
target_link_libraries(layer PRIVATE gg::gg)

add_executable(from-c from-c.c)
target_link_libraries(from-c PRIVATE gg::DialectCAPI MLIRCAPIIR)
