# What `cmake --install` lays out, and what find_package(gg) then finds.

include(CMakePackageConfigHelpers)

# The programs' run path is ../lib, so the folders have these names on every distribution.
set(package lib/cmake/gg)
set(folders RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib
  INCLUDES DESTINATION include)

set_target_properties(gg-runtime PROPERTIES EXPORT_NAME runtime)
install(TARGETS gg gg-runtime gg-opt gg-compile gg-run EXPORT ggTargets ${folders})
install(TARGETS gg-plugin LIBRARY DESTINATION lib)
install(EXPORT ggTargets NAMESPACE gg:: DESTINATION ${package})

# The dialects and passes, as archives for a tool that links its own MLIR.
get_property(archives GLOBAL PROPERTY GG_LIBRARIES)
list(REMOVE_ITEM archives GGCalls GGCompiler GGEmulator GGJit GGReference GGRuntime)
foreach(archive IN LISTS archives)
  string(REGEX REPLACE "^GG" "" name ${archive})
  set_target_properties(${archive} PROPERTIES EXPORT_NAME ${name})
endforeach()
install(TARGETS ${archives} EXPORT ggMlirTargets ${folders})
install(EXPORT ggMlirTargets NAMESPACE gg:: DESTINATION ${package})

foreach(header gg-c/Dialect.h gg-c/gg.h gg-c/operations.h gg/Kernel.h gg/Operation.h
    gg/Compiler/Pipeline.h gg/Dialect/GroupedMM/Programs.h
    gg/Conversion/GroupedMMToLinalg.h gg/Conversion/PlanAttribute.h gg/Dialect/GroupedMM/Folding.h
    gg/Dialect/GroupedMM/GroupedMM.h gg/Dialect/GroupedMM/Passes.h gg/Embedding/RuntimeCalls.h
    gg/Runtime/LaunchPlan.h gg/Runtime/Status.h gg/Target/Target.h)
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES include/${header} DESTINATION include/${folder})
endforeach()
# What describes the public dialect and its passes, and what is generated from that.
foreach(root include ${PROJECT_BINARY_DIR}/include)
  install(DIRECTORY ${root}/gg/Dialect/GroupedMM DESTINATION include/gg/Dialect
    FILES_MATCHING PATTERN "*.td" PATTERN "*.h.inc")
  install(DIRECTORY ${root}/gg/Conversion ${root}/gg/Embedding DESTINATION include/gg
    FILES_MATCHING REGEX "/(GroupedMMToLinalg|RuntimeCalls)\\.(td|h\\.inc)$")
endforeach()
install(FILES LICENSE DESTINATION share/doc/gg)

write_basic_package_version_file(ggConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_package_config_file(cmake/ggConfig.cmake.in ggConfig.cmake INSTALL_DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/ggConfig.cmake ${PROJECT_BINARY_DIR}/ggConfigVersion.cmake
  DESTINATION ${package})
