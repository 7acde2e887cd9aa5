gg_library(GGJit Jit.cpp LINK LLVMOrcJIT)
target_include_directories(GGJit SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
