find_package(nlohmann_json 3.10 REQUIRED)

gg_library(GGOffsets Offsets.cpp)

gg_library(GGLaunchPlan LaunchPlan.cpp ProgramPlan.cpp)
target_link_libraries(GGLaunchPlan PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

find_package(Threads REQUIRED)
gg_library(GGRuntime
  Arguments.cpp Cpu.cpp Cuda.cpp CudaContext.cpp CudaDriver.cpp CudaTensorMaps.cpp Executable.cpp
  Faults.cpp Gpu.cpp Hip.cpp HipDriver.cpp MemoryFile.cpp Multiprocessors.cpp Processor.cpp
  Operation.cpp Program.cpp Sequence.cpp Signature.cpp TensorMap.cpp Workers.cpp
  LINK GGLaunchPlan GGOffsets Threads::Threads ${CMAKE_DL_LIBS})
# Unlike the compiler's, this code's own speed is felt: it runs in every call.
target_compile_options(GGRuntime PRIVATE $<$<CONFIG:Release>:-O2>)
