add_library(GGRuntimeCAPI OBJECT Operations.cpp Runtime.cpp)
target_link_libraries(GGRuntimeCAPI PRIVATE GGRuntime)
target_compile_definitions(GGRuntimeCAPI PRIVATE GG_VERSION="${PROJECT_VERSION}")

# gg_shared_library(name sources... LINK libraries...): a library that exports only the C API.
function(gg_shared_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_library(${name} SHARED $<TARGET_OBJECTS:GGRuntimeCAPI> ${ARG_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  # The build id is the compiler's identity in the disk cache. Drivers and fork handlers keep
  # pointers into the library, so it is never unloaded.
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${exports},--build-id=sha1,-Bsymbolic,-z,defs,-z,nodelete)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

gg_shared_library(gg-runtime LINK GGRuntime)
gg_shared_library(gg Call.cpp Calls.cpp CallSite.cpp Elements.cpp Compiler.cpp OlderGlibc.cpp
  Python/Entries.cpp Python/Interpreter.cpp Python/Run.cpp Python/Tensors.cpp LINK GGCalls)
# LLVM's archives need a later libstdc++ than manylinux_2_34 systems have.
target_link_options(gg PRIVATE -static-libstdc++)

gg_mlir_library(GGDialectCAPI Dialect.cpp LINK GGPipeline GGRuntimeCalls)
