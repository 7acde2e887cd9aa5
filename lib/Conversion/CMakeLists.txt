add_subdirectory(GroupedMMToLinalg)

gg_mlir_library(GGTileToLLVM
  TileToLLVM/ArgumentBlock.cpp TileToLLVM/KernelLowering.cpp TileToLLVM/Values.cpp
  TileToLLVM/Decode.cpp TileToLLVM/Formulas.cpp TileToLLVM/Math.cpp
  TileToLLVM/Elementary.cpp TileToLLVM/Exponentials.cpp TileToLLVM/Trigonometry.cpp
  TileToCPU/Blocks.cpp TileToCPU/Codes.cpp TileToCPU/TileToCPU.cpp
  TileToNVVM/BulkCopies.cpp TileToNVVM/Mma.cpp TileToNVVM/Ring.cpp
  TileToNVVM/Tcgen05.cpp TileToNVVM/TileToNVVM.cpp TileToNVVM/Wgmma.cpp
  TileToROCDL/Overlap.cpp TileToROCDL/TileToROCDL.cpp
  LINK GGLaunchPlan GGTileDialect MLIRAMDGPUToROCDL MLIRArithToLLVM MLIRArithTransforms
    MLIRMathToLLVM MLIRMathTransforms
    MLIRControlFlowToLLVM MLIRFuncDialect MLIRNVVMDialect MLIRROCDLDialect MLIRSCFToControlFlow
    MLIRUBToLLVM MLIRVectorToLLVM)
