//===- RuntimeCalls.td - Inside another pipeline -----------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def LowerToRuntimeCallsPass : Pass<"gg-lower-to-runtime-calls", "::mlir::ModuleOp"> {
  let summary = "Turn each grouped_mm op, with those that fuse into it, into a call of libgg";
  let description = [{
    It runs before or after one-shot bufferization, and leaves only upstream's dialects and types.
    A private function hands `ggCall` the buffers, with their strides, and the ops as text.

    ```mlir
    %y = grouped_mm.matmul %x, %w offsets %ends ...
    // becomes
    %x0 = bufferization.to_buffer %x read_only    // and so for each operand
    %out = memref.alloc(%rows)
    call @gg_matmul(%x0, %w0, %ends0, %out)
    %y = bufferization.to_tensor %out restrict writable
    ```
  }];
  let options = [Option<"packedFp4", "packed-fp4", "bool", "false",
                        "Two FP4 elements of a buffer share a byte, so they need no packing">];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::bufferization::BufferizationDialect",
                           "::mlir::func::FuncDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect"];
}
