find_package(Threads REQUIRED)

gg_unit_test(gg-runtime-tests ArgumentsTest.cpp CpuTest.cpp FusedArgumentsTest.cpp
  LaunchPlanTest.cpp SequenceTest.cpp LINK GGRuntime)
gg_unit_test(gg-api-tests ApiTest.cpp CacheTest.cpp CallTest.cpp OperationsTest.cpp
  LINK gg Threads::Threads)

# The mock drivers are built against the vendors' headers, so that they check gg's declarations.
# Triton, which comes with PyTorch, has both sets.
find_path(GG_CUDA_HEADERS cuda.h
  HINTS ENV CUDA_HOME /usr/local/cuda ${packages}/triton/backends/nvidia PATH_SUFFIXES include)
find_path(GG_HIP_HEADERS hip/hip_runtime_api.h
  HINTS ENV ROCM_PATH /opt/rocm ${packages}/triton/backends/amd PATH_SUFFIXES include)

function(gg_mock_driver vendor headers library version)
  if(NOT headers)
    message(WARNING "There are no headers for ${vendor}, so its launcher will not be tested.")
    return()
  endif()
  string(TOLOWER ${vendor} name)
  set(mock gg-mock-${name})
  add_library(${mock} SHARED EXCLUDE_FROM_ALL Mocks/${vendor}.cpp)
  target_include_directories(${mock} SYSTEM PUBLIC ${headers})
  target_compile_definitions(${mock} PUBLIC ${ARGN})
  set_target_properties(${mock} PROPERTIES OUTPUT_NAME ${library} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/mocks)
  add_dependencies(check-gg-lit ${mock})
  gg_unit_test(gg-${name}-tests ${vendor}Test.cpp LINK gg GGRuntime ${mock})
  target_include_directories(gg-${name}-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
  target_compile_definitions(gg-${name}-tests PRIVATE
    GG_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
endfunction()

gg_mock_driver(Cuda ${GG_CUDA_HEADERS} cuda 1)
gg_mock_driver(Hip ${GG_HIP_HEADERS} amdhip64 6
  __HIP_PLATFORM_AMD__ __HIP_DISABLE_CPP_FUNCTIONS__)
