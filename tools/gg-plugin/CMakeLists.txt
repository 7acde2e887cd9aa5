# It takes gg's archives as plain files, without the MLIR and LLVM that they link: the tool that loads
# it has those, and a second copy would not share its registries.
add_library(gg-plugin MODULE gg-plugin.cpp)
get_property(archives GLOBAL PROPERTY GG_LIBRARIES)
add_dependencies(gg-plugin ${archives})
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>")
target_link_libraries(gg-plugin PRIVATE -Wl,--start-group ${archives} -Wl,--end-group)
target_include_directories(gg-plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(gg-plugin SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_compile_definitions(gg-plugin PRIVATE GG_VERSION="${PROJECT_VERSION}")
set_target_properties(gg-plugin PROPERTIES PREFIX "" LINK_DEPENDS "${archives}")
add_dependencies(gg-programs gg-plugin)
