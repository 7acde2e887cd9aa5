//===- GroupedMMToLinalg.td - The portable meaning ---------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ConvertToLinalgPass : Pass<"gg-convert-to-linalg"> {
  let summary = "Write every grouped_mm op in upstream dialects alone";
  let description = [{
    A matmul becomes a loop over its groups around `linalg.matmul`, which sums in f32. The other ops
    become `linalg.generic` and loops. Blocks are expanded first. Bad offsets make the results NaN. Types lose their
    `#grouped_mm` encodings, so stock tools can read what is left.

    ```mlir
    %y = grouped_mm.matmul %x, %w offsets %ends ...
    // becomes
    %sums = scf.for %group = ... iter_args(%sofar = %zeros) {
      %rows = tensor.extract_slice %x[%start, 0] ...
      %product = linalg.matmul ins(%rows, %weights) ...
      scf.yield tensor.insert_slice %product into %sofar[%start, 0] ...
    }
    %y = linalg.generic ins(%sums) ...  // alpha, bias and rounding
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];
}
