cmake_minimum_required(VERSION 3.22)
project(gg-example-aot CXX)

find_package(gg REQUIRED)

add_custom_command(OUTPUT gradient.bin gradient.bin.json DEPENDS gradient.mlir gg::gg-compile
  COMMAND gg::gg-compile ${PROJECT_SOURCE_DIR}/gradient.mlir --target=cpu -o gradient.bin VERBATIM)
add_custom_target(kernel ALL DEPENDS gradient.bin)

add_executable(load-and-launch main.cpp)
target_compile_features(load-and-launch PRIVATE cxx_std_17)
target_link_libraries(load-and-launch PRIVATE gg::runtime)
