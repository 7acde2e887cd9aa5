find_package(GTest REQUIRED)

add_custom_target(check-gg-unit)

# gg_unit_test(name sources... [LINK libraries...]): a GoogleTest program that check-gg-unit runs.
function(gg_unit_test name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} EXCLUDE_FROM_ALL ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_custom_target(check-${name} COMMAND ${name} --gtest_brief=1 USES_TERMINAL)
  add_dependencies(check-gg-unit check-${name})
endfunction()

gg_unit_test(gg-emulator-tests EmulatorKernel.cpp EmulatorTest.cpp LaneMapsTest.cpp MatrixInstructionsTest.cpp
  LINK GGEmulator LLVMAsmParser)
target_compile_definitions(gg-emulator-tests PRIVATE
  GG_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")

add_subdirectory(Host)

add_library(GGGeneratedKernel STATIC EXCLUDE_FROM_ALL BankConflicts.cpp GeneratedKernel.cpp)
target_link_libraries(GGGeneratedKernel PUBLIC GGCompiler LLVMAsmParser)
add_executable(gg-bank-conflicts EXCLUDE_FROM_ALL gg-bank-conflicts.cpp)
target_link_libraries(gg-bank-conflicts PRIVATE GGGeneratedKernel)
set_target_properties(gg-bank-conflicts PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gg_unit_test(gg-kernel-tests BankConflictsTest.cpp SabotageTest.cpp LINK GGGeneratedKernel)

gg_unit_test(gg-schedule-tests ScheduleTest.cpp LINK GGPipeline MLIRParser)
