# Finds LLVM and MLIR 22, and arranges for both to be linked from their static archives.

file(GLOB GG_LLVM_HINTS /usr/lib/llvm-22)
find_package(LLVM 22.1 REQUIRED CONFIG HINTS ${GG_LLVM_HINTS})
find_package(MLIR REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/mlir)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
list(APPEND CMAKE_MODULE_PATH ${LLVM_CMAKE_DIR} ${MLIR_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

llvm_map_components_to_libnames(GG_LLVM_ARCHIVES
  Core Support IRReader Passes OrcJIT FrontendOpenMP LTO DTLTO Option native NVPTX AMDGPU)

# Distributions make MLIR's and lld's archives depend on the 130 MB shared LLVM. Swap that edge.
get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if("LLVM" IN_LIST libraries)
    list(REMOVE_ITEM libraries LLVM)
    set_target_properties(${target} PROPERTIES
      INTERFACE_LINK_LIBRARIES "${libraries};${GG_LLVM_ARCHIVES}")
  endif()
endforeach()

# gg uses no solver, so the machine need not have one.
get_target_property(libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX "libz3")
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")

# Nor Polly, which distributions build into lld's link-time optimiser. See lib/Compiler/Linker.cpp.
set_target_properties(LLVMExtensions PROPERTIES INTERFACE_LINK_LIBRARIES LLVMSupport)

# Nor need it have the compression libraries.
find_library(GG_ZLIB_ARCHIVE libz.a)
find_library(GG_ZSTD_ARCHIVE libzstd.a)
foreach(target LLVMSupport lldELF)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(GG_ZLIB_ARCHIVE)
    list(TRANSFORM libraries REPLACE "^ZLIB::ZLIB$" ${GG_ZLIB_ARCHIVE})
  endif()
  if(GG_ZSTD_ARCHIVE)
    list(TRANSFORM libraries REPLACE "^zstd::libzstd_shared$" ${GG_ZSTD_ARCHIVE})
  endif()
  set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
endforeach()

find_program(GG_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR})
if(GG_LLD)
  get_filename_component(folder ${GG_LLD} DIRECTORY)
  add_link_options(-B${folder} -fuse-ld=lld -Wl,--icf=all)
endif()
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
