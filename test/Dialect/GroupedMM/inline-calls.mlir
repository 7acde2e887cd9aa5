// RUN: gg-opt %s --gg-inline-calls | FileCheck %s --implicit-check-not=@product --implicit-check-not=@square

!m = tensor<2x8x8xf32>

// CHECK-LABEL: func.func @layer(
// CHECK-COUNT-2: grouped_mm.matmul
func.func @layer(%a: !m) -> !m {
  %b = call @square(%a) : (!m) -> !m
  %c = call @product(%a, %b) : (!m, !m) -> !m
  return %c : !m
}
func.func private @square(%a: !m) -> !m {
  %c = call @product(%a, %a) : (!m, !m) -> !m
  return %c : !m
}
func.func private @product(%a: !m, %b: !m) -> !m attributes {no_inline} {
  %c = grouped_mm.matmul %a, %b : !m, !m -> !m
  return %c : !m
}

// CHECK-LABEL: func.func @other(
// CHECK-NEXT:  call @same
func.func @other(%a: f32) -> f32 {
  %b = call @same(%a) : (f32) -> f32
  return %b : f32
}
func.func private @same(%a: f32) -> f32 { return %a : f32 }
