//===- Folding.td - From linalg ops to an epilogue ---------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def FoldElementwisePass : Pass<"gg-fold-elementwise"> {
  let summary = "Fold the elementwise linalg ops that follow a matmul into an epilogue";
  let description = [{
    Takes `linalg.generic` and the named elementwise ops, and the `tensor.extract_slice` ops that
    split the columns into two halves or into even and odd ones. Their other operands may be whole
    tensors, rows, columns, scalars or constants. Each value that is used afterwards becomes a
    result.

    ```mlir
    %y = grouped_mm.matmul ... -> tensor<64x32xf32>
    %gate = tensor.extract_slice %y[0, 0] [64, 16] [1, 1] ...
    %up = tensor.extract_slice %y[0, 16] [64, 16] [1, 1] ...
    %z = linalg.mul ins(%gate, %up) ...
    // becomes
    %z = grouped_mm.epilogue (%y) as [concatenated] to [element] ... {
    ^bb0(%gate: f32, %up: f32):
      %product = arith.mulf %gate, %up : f32
      grouped_mm.yield %product
    }
    ```

    Where a matmul promises zeros, so does its epilogue. So after one that may have uncovered rows,
    masked rows or an empty sum, ops are folded only as far as they make +0 of 0, whatever their
    other operands hold.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
}
