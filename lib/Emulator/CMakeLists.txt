# Emulated kernels spend their time in these.
set(hot AmdOperations.cpp BulkCopies.cpp Cluster.cpp Fiber.cpp GlobalMemory.cpp Lane.cpp
  Mbarriers.cpp NvidiaOperations.cpp SharedMemory.cpp TensorMemory.cpp TensorProducts.cpp
  Wgmma.cpp)
set_source_files_properties(${hot} PROPERTIES COMPILE_OPTIONS -O2)

llvm_map_components_to_libnames(GG_NATIVE_ARCHIVES native)
gg_library(GGEmulator ${hot} Emulator.cpp Retarget.cpp
  LINK GGJit GGRuntime GGTarget LLVMOrcJIT ${GG_NATIVE_ARCHIVES})
