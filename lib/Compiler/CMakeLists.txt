include(Pipeline.cmake)

gg_mlir_library(GGCompiler
  Bytecode.cpp CacheKey.cpp CodeGenerator.cpp Compiler.cpp Devices.cpp DiskCache.cpp Dump.cpp
  Emulation.cpp Files.cpp Isolation.cpp KnownAnswer.cpp Limits.cpp Linker.cpp MemoryCache.cpp Parse.cpp
  Programs.cpp Ptxas.cpp Warnings.cpp
  LINK GGEmulator GGJit GGPipeline GGReference GGRuntime GGTarget MLIRFuncDialect MLIRParser MLIRPass
    MLIRTargetLLVMIRExport
    MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation MLIRNVVMToLLVMIRTranslation
    MLIRROCDLToLLVMIRTranslation lldELF lldCommon ${GG_LLVM_ARCHIVES})
target_include_directories(GGCompiler SYSTEM PRIVATE ${LLD_INCLUDE_DIRS})

# lld starts every back end that LLVM was built with. Those that gg has no use for stay out.
set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused ${LLVM_NATIVE_ARCH} AMDGPU NVPTX)
foreach(backEnd IN LISTS unused)
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    target_link_options(GGCompiler INTERFACE
      LINKER:--defsym=LLVMInitialize${backEnd}${part}=skipBackEnd)
  endforeach()
endforeach()
