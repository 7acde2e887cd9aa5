# gg_library(name sources... [LINK libraries...]): a static library that sees gg's headers.
function(gg_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  set_property(GLOBAL APPEND PROPERTY GG_LIBRARIES ${name})
endfunction()

# gg_mlir_library(...): the same, for code that uses MLIR. All of them share one precompiled header.
function(gg_mlir_library name)
  gg_library(${name} ${ARGN})
  target_include_directories(${name} SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS}
    $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  add_dependencies(${name} gg-generated)
  get_property(owner GLOBAL PROPERTY GG_PCH_OWNER)
  if(owner)
    target_precompile_headers(${name} REUSE_FROM ${owner})
  else()
    target_precompile_headers(${name} PRIVATE
      <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h>
      <mlir/Dialect/MemRef/IR/MemRef.h> <mlir/Dialect/SCF/IR/SCF.h>
      <mlir/Dialect/Vector/IR/VectorOps.h> <mlir/IR/PatternMatch.h> <mlir/Pass/Pass.h>)
    set_property(GLOBAL PROPERTY GG_PCH_OWNER ${name})
  endif()
  if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
    target_compile_options(${name} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  endif()
endfunction()

add_custom_target(gg-generated)

# gg_tablegen(file.td output "flags" [output "flags"]...): generated headers, beside the source's path.
function(gg_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  set(includes -I${PROJECT_SOURCE_DIR}/include)
  foreach(folder IN LISTS MLIR_INCLUDE_DIRS)
    list(APPEND includes -I${folder})
  endforeach()
  set(rest ${ARGN})
  while(rest)
    list(POP_FRONT rest output flags)
    separate_arguments(flags)
    get_filename_component(folder ${CMAKE_CURRENT_BINARY_DIR}/${output} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    mlir_tablegen(${output} ${flags} ${includes})
  endwhile()
  string(MAKE_C_IDENTIFIER "gg_${source}" target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(gg-generated ${target})
endfunction()
