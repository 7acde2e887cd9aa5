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

# jaxlib ships the headers of XLA's FFI. The library links nothing of it.
find_package(Python QUIET COMPONENTS Interpreter)
execute_process(OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
  COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0])")
find_path(XLA_FFI_INCLUDE_DIR xla/ffi/api/ffi.h HINTS ${jaxlib}/include NO_CACHE)
if(XLA_FFI_INCLUDE_DIR)
  target_sources(gg PRIVATE Xla/Handlers.cpp Xla/Request.cpp)
  target_include_directories(gg SYSTEM PRIVATE ${XLA_FFI_INCLUDE_DIR})
else()
  message(STATUS "Python has no jaxlib, so the library will not serve gg.jax")
endif()

gg_mlir_library(GGDialectCAPI Dialect.cpp LINK GGPipeline GGRuntimeCalls)
