# It is built only when asked for, as it needs Clang's sanitizer libraries.
set(runtime ${PROJECT_SOURCE_DIR}/lib/Runtime)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
find_package(nlohmann_json REQUIRED)
add_executable(gg-plan-fuzzer EXCLUDE_FROM_ALL
  PlanFuzzer.cpp ${runtime}/Arguments.cpp ${runtime}/LaunchPlan.cpp ${runtime}/Signature.cpp)
target_include_directories(gg-plan-fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gg-plan-fuzzer PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(gg-plan-fuzzer PRIVATE -g ${sanitizers})
target_link_options(gg-plan-fuzzer PRIVATE ${sanitizers})
set_target_properties(gg-plan-fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
