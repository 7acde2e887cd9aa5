llvm_map_components_to_libnames(GG_NATIVE_ARCHIVES native)
gg_library(GGEmulator
  AmdOperations.cpp Block.cpp Emulator.cpp Fiber.cpp Memory.cpp NvidiaOperations.cpp Retarget.cpp
  LINK GGJit GGLaunchPlan GGTarget LLVMOrcJIT ${GG_NATIVE_ARCHIVES})

# Emulated kernels spend their time here.
set_source_files_properties(AmdOperations.cpp Block.cpp Fiber.cpp Memory.cpp NvidiaOperations.cpp
  PROPERTIES COMPILE_OPTIONS -O2)
