// RUN: gg-opt %s --gg-pipeline --split-input-file --verify-diagnostics
// A function that claims to be one kernel is not split, so it must be one.

!m = tensor<2x8x8xf32>
func.func @two(%a: !m, %b: !m) -> !m attributes {gg.kernel} {
  %c = grouped_mm.matmul %a, %b : !m, !m -> !m
  // expected-error@+1 {{or one row op, and nothing but constants beside them}}
  %d = grouped_mm.matmul %c, %b : !m, !m -> !m
  return %d : !m
}

// -----

!m = tensor<2x8x8xf32>
func.func @twice(%a: !m) -> !m attributes {gg.kernel} {
  // expected-error@+1 {{one argument is both lhs and rhs}}
  %c = grouped_mm.matmul %a, %a : !m, !m -> !m
  return %c : !m
}

// -----

!m = tensor<2x8x8xf32>
func.func @constant(%a: !m) -> !m attributes {gg.kernel} {
  %b = arith.constant dense<1.0> : !m
  // expected-error@+1 {{rhs must be an argument of the function}}
  %c = grouped_mm.matmul %a, %b : !m, !m -> !m
  return %c : !m
}

// -----

!m = tensor<2x8x8xf32>
func.func @two_results(%a: !m, %b: !m) -> (!m, !m) attributes {gg.kernel} {
  %c = grouped_mm.matmul %a, %b : !m, !m -> !m
  // expected-error@+1 {{must return each final result once, and nothing else}}
  return %c, %a : !m, !m
}
