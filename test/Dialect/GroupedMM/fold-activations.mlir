// Activations as front ends write them make +0 of 0, so they fold under `tail zero`.
// RUN: gg-opt %s --gg-fold-elementwise | FileCheck %s --implicit-check-not=linalg
// RUN: gg-opt %s --linalg-generalize-named-ops --canonicalize --cse --gg-fold-elementwise --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=linalg
// RUN: gg-run %s --entry=torch_gelu | FileCheck %s --check-prefix=RIGHT
// RUN: gg-run %s --entry=stablehlo_gelu | FileCheck %s --check-prefix=RIGHT
// RIGHT: PASS

!y = tensor<12x8xbf16>
!w = tensor<2x8x8xbf16>
!ends = tensor<2xi32>
#same = affine_map<(i, j) -> (i, j)>
#unary = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}

// CHECK-LABEL: @torch_relu_squared
// CHECK:       grouped_mm.epilogue
func.func @torch_relu_squared(%x: !y, %w: !w, %ends: !ends) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends tail zero : !y, !w -> !y
  %zero = arith.constant 0.0 : bf16
  %two = arith.constant 2 : i64
  %empty = tensor.empty() : !y
  %z = linalg.generic #unary ins(%y : !y) outs(%empty : !y) {
  ^bb0(%a: bf16, %unused: bf16):
    %positive = arith.cmpf ugt, %a, %zero : bf16
    %relu = arith.select %positive, %a, %zero : bf16
    %square = math.fpowi %relu, %two : bf16, i64
    linalg.yield %square : bf16
  } -> !y
  return %z : !y
}

// Its constants are f64, and no fold of upstream's rounds them.
// CHECK-LABEL: @torch_gelu
// CHECK:       grouped_mm.epilogue
func.func @torch_gelu(%x: !y, %w: !w, %ends: !ends) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends tail zero : !y, !w -> !y
  %three = arith.constant 3 : i64
  %half = arith.constant 0.5 : bf16
  %one = arith.constant 1.0 : bf16
  %wide = arith.constant 0.044715 : f64
  %root = arith.constant 0.7978845608028654 : f64
  %outer = arith.truncf %root : f64 to bf16
  %empty = tensor.empty() : !y
  %z = linalg.generic #unary ins(%y : !y) outs(%empty : !y) {
  ^bb0(%a: bf16, %unused: bf16):
    %cube = math.fpowi %a, %three : bf16, i64
    %inner = arith.truncf %wide : f64 to bf16
    %0 = arith.mulf %cube, %inner : bf16
    %1 = arith.addf %a, %0 : bf16
    %2 = arith.mulf %1, %outer : bf16
    %3 = math.tanh %2 : bf16
    %4 = arith.addf %3, %one : bf16
    %5 = arith.mulf %a, %half : bf16
    %6 = arith.mulf %5, %4 : bf16
    linalg.yield %6 : bf16
  } -> !y
  return %z : !y
}

// One op for each step, and constants that are tensors of rank 0.
// CHECK-LABEL: @stablehlo_gelu
// CHECK:       grouped_mm.epilogue
func.func @stablehlo_gelu(%x: !y, %w: !w, %ends: !ends) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends tail zero : !y, !w -> !y
  %e = tensor.empty() : !y
  %half = arith.constant dense<0.5> : !y
  %one = arith.constant dense<1.0> : !y
  %inner = arith.constant dense<0.044715> : !y
  %root = arith.constant dense<0.7978845608028654> : tensor<f64>
  %scalar = tensor.empty() : tensor<bf16>
  %rounded = linalg.copy ins(%root : tensor<f64>) outs(%scalar : tensor<bf16>) -> tensor<bf16>
  %outer = linalg.broadcast ins(%rounded : tensor<bf16>) outs(%e : !y) dimensions = [0, 1]
  %0 = linalg.mul ins(%y, %y : !y, !y) outs(%e : !y) -> !y
  %1 = linalg.mul ins(%0, %y : !y, !y) outs(%e : !y) -> !y
  %2 = linalg.mul ins(%inner, %1 : !y, !y) outs(%e : !y) -> !y
  %3 = linalg.add ins(%y, %2 : !y, !y) outs(%e : !y) -> !y
  %4 = linalg.mul ins(%outer, %3 : !y, !y) outs(%e : !y) -> !y
  %5 = linalg.tanh ins(%4 : !y) outs(%e : !y) -> !y
  %6 = linalg.add ins(%one, %5 : !y, !y) outs(%e : !y) -> !y
  %7 = linalg.mul ins(%half, %6 : !y, !y) outs(%e : !y) -> !y
  %8 = linalg.mul ins(%y, %7 : !y, !y) outs(%e : !y) -> !y
  return %8 : !y
}
