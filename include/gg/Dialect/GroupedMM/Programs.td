//===- Programs.td - From a function to kernels and launches *- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def InlineCallsPass : Pass<"gg-inline-calls", "::mlir::ModuleOp"> {
  let summary = "Inline the calls of each function that reaches a grouped_mm op";
  let description = [{
    Unlike `--inline` it refuses what it cannot inline, and a function that grows past the limit.
    Private functions that lose their last caller are erased.
  }];
}

def ExpandBlocksPass : Pass<"gg-expand-blocks"> {
  let summary = "Write each block of experts as routing, products and sums of rows";
  let description = [{
    The backward pass holds only what the wanted gradients need. The activation and its derivative
    become epilogues.

    ```mlir
    %y = grouped_mm.moe %x[%ids] weights %p up %w1 down %w2 as concatenated ...
    // becomes
    %offsets, %tokens, %positions = grouped_mm.route %ids ...
    %sorted = grouped_mm.gather %x[%tokens] ...
    %h = grouped_mm.matmul %sorted, %w1 offsets %offsets ...
    %a = grouped_mm.epilogue (%h) as [concatenated] to [element] ...
    %rows = grouped_mm.matmul %a, %w2 offsets %offsets ...
    %y = grouped_mm.combine %rows[%positions] weights %p ...
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect", "::mlir::tensor::TensorDialect"];
}

def FormKernelsPass : Pass<"gg-form-kernels", "::mlir::ModuleOp"> {
  let summary = "Split each function into kernels, and plan their launches";
  let description = [{
    Each kernel becomes a function with the attribute `gg.kernel`. It holds one matmul with the ops
    that join it, one row op, or one `linalg.generic`. A transpose, a cast or a dimension of 1
    costs no kernel: the tensor is read or written in another layout.

    Where rows are dynamic, the function is split once for each range of rows that needs other
    kernels. What is left of it is an entry in the module's `gg.programs`: its kernels, and the
    draft of its plan. A function that is one kernel for all rows stays as it is.

    ```mlir
    func.func @f(%x, %w1, %w2) {
      %h = grouped_mm.matmul %x, %w1 ...
      %y = grouped_mm.matmul %h, %w2 ...
    }
    // becomes
    module attributes {gg.programs = [{kernels = ["gg_f_matmul", "gg_f_matmul_0"], plan = "..."}, ...]} {
      func.func @gg_f_matmul(%x, %w1) attributes {gg.kernel} ...
      func.func @gg_f_matmul_0(%h, %w2) attributes {gg.kernel} ...
    }
    ```
  }];
  let options = [Option<"target", "target", "std::string", "", "The target; by default the recorded one, else cpu">];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];
}
