//===- Passes.td - From the tile dialect to LLVM's ---------*- tablegen -*-===//
//
// Each pass replaces a function that holds one kernel for its targets with an `llvm.func`, whose
// only parameter is the argument block, and attaches the launch plan to it.
//
//===----------------------------------------------------------------------===//

include "mlir/Pass/PassBase.td"

class Conversion<string name, list<string> dialects> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::cf::ControlFlowDialect",
                           "::mlir::math::MathDialect"] # dialects;
}

def ConvertTileToCPUPass : Conversion<"gg-convert-tile-to-cpu",
    ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"]> {
  let summary = "Lower a vectorised kernel to a function that each worker thread calls";
  let description = [{
    An op for which the processor has no instruction becomes loops and arithmetic.
  }];
  let options = [ListOption<"extensions", "extensions", "std::string",
                            "Those of x86-64 that the code may use, by LLVM's names">];
}

def ConvertTileToNVVMPass : Conversion<"gg-convert-tile-to-nvvm", ["::mlir::NVVM::NVVMDialect"]> {
  let summary = "Lower a distributed kernel to NVIDIA's instructions";
}

def ConvertTileToROCDLPass : Conversion<"gg-convert-tile-to-rocdl",
    ["::mlir::ROCDL::ROCDLDialect", "::mlir::amdgpu::AMDGPUDialect"]> {
  let summary = "Lower a distributed kernel to AMD's instructions";
}
