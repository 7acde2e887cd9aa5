cmake_minimum_required(VERSION 3.22)

find_program(GG_CCACHE ccache)
if(GG_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      CCACHE_BASEDIR=${CMAKE_CURRENT_SOURCE_DIR} ${GG_CCACHE})
endif()

# CI builds with Clang, and clang-tidy reads its flags, so it is the default where
# it is installed.
if(NOT DEFINED ENV{CXX} AND NOT DEFINED CMAKE_CXX_COMPILER)
  find_program(GG_CLANG clang++-22)
  if(GG_CLANG)
    set(CMAKE_CXX_COMPILER ${GG_CLANG})
  endif()
endif()

project(gg VERSION 0.2.0 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Run time is spent inside LLVM and in generated code, so a higher level only slows the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -ffunction-sections -fdata-sections)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(StaticLLVM)
include(AddGG)

add_subdirectory(include/gg)
add_subdirectory(lib)
add_subdirectory(tools)
add_subdirectory(python)
include(Install)

option(GG_BUILD_TESTS "Set up the tests, which need lit and GoogleTest" ON)
if(GG_BUILD_TESTS)
  add_subdirectory(test)
endif()
