add_custom_target(gg-programs)

# gg_program(name function sources...): the sources go into libgg, and the program only calls it.
function(gg_program name function)
  target_sources(gg PRIVATE ${ARGN})
  add_executable(${name} launcher.c)
  target_compile_definitions(${name} PRIVATE GG_TOOL=${function})
  target_link_libraries(${name} PRIVATE gg)
  set_target_properties(${name} PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")
  add_dependencies(gg-programs ${name})
endfunction()

target_sources(gg PRIVATE Tool.cpp)
target_link_libraries(gg PRIVATE GGRuntimeCalls MLIROptLib)

add_subdirectory(gg-plugin)

gg_program(gg-opt ggToolOpt gg-opt/gg-opt.cpp gg-opt/Upstream.cpp)
target_link_libraries(gg PRIVATE MLIRArithTransforms MLIRBufferizationPipelines
  MLIRControlFlowTransforms MLIRGPUDialect MLIRIndexDialect MLIRLinalgTransforms MLIRMemRefTransforms
  MLIRSCFTransforms MLIRTensorInferTypeOpInterfaceImpl MLIRTensorTransforms)
gg_program(gg-compile ggToolCompile gg-compile/gg-compile.cpp)
gg_program(gg-run ggToolRun gg-run/gg-run.cpp)
