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

add_library(GGEmulatorKernel STATIC EXCLUDE_FROM_ALL EmulatorKernel.cpp)
target_link_libraries(GGEmulatorKernel PUBLIC GGEmulator LLVMAsmParser)
add_executable(gg-emulate-module EXCLUDE_FROM_ALL gg-emulate-module.cpp)
target_link_libraries(gg-emulate-module PRIVATE GGEmulatorKernel)
add_dependencies(check-gg-lit gg-emulate-module)
gg_unit_test(gg-emulator-tests EmulatorTest.cpp LaneMapsTest.cpp MatrixInstructionsTest.cpp
  LINK GGEmulatorKernel)
target_compile_definitions(gg-emulator-tests PRIVATE
  GG_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")

# Vendors' headers come with Python's packages.
execute_process(OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
  COMMAND python3 -c "import sysconfig; print(sysconfig.get_path('platlib'))")

add_subdirectory(Host)

add_library(GGGeneratedKernel STATIC EXCLUDE_FROM_ALL BankConflicts.cpp GeneratedKernel.cpp)
target_link_libraries(GGGeneratedKernel PUBLIC GGCompiler LLVMAsmParser)
add_executable(gg-bank-conflicts EXCLUDE_FROM_ALL gg-bank-conflicts.cpp)
target_link_libraries(gg-bank-conflicts PRIVATE GGGeneratedKernel)
set_target_properties(gg-bank-conflicts gg-emulate-module PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gg_unit_test(gg-kernel-tests BankConflictsTest.cpp KnownAnswerTest.cpp SabotageTest.cpp
  LINK GGGeneratedKernel)
target_include_directories(gg-kernel-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib)

find_path(GG_CUTE_HEADERS cute/tensor.hpp HINTS ${packages}/cutlass_library/source/include)
find_path(GG_CCCL_HEADERS cuda/std/utility HINTS ${packages}/nvidia/cuda_cccl/include)
if(GG_CUTE_HEADERS AND GG_CCCL_HEADERS AND GG_CUDA_HEADERS)
  gg_unit_test(gg-cute-tests CuteTest.cpp LINK GGGeneratedKernel)
  target_include_directories(gg-cute-tests SYSTEM PRIVATE
    ${GG_CUTE_HEADERS} ${GG_CCCL_HEADERS} ${GG_CUDA_HEADERS})
  target_include_directories(gg-cute-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib)
else()
  message(WARNING "There are no headers for CuTe, so tcgen05 will not be compared with it.")
endif()

gg_unit_test(gg-schedule-tests ScheduleTest.cpp LINK GGPipeline MLIRParser)
