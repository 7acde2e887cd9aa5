gg_library(GGTarget Target.cpp Vectors.cpp LINK LLVMSupport)
target_include_directories(GGTarget SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
gg_mlir_library(GGConfig Config.cpp Registers.cpp Rules.cpp SharedMemory.cpp Staging.cpp TensorMemory.cpp
  LINK GGTarget MLIRIR)
