// RUN: gg-opt %s --gg-form-kernels | FileCheck %s

!x = tensor<8x16xf32>

// A mask, and a chain of ops, never reach memory.
// CHECK-LABEL: func.func {{.*}}chain_generic
// CHECK-NEXT: linalg.generic
// CHECK-DAG: math.tanh
// CHECK-DAG: arith.cmpf
// CHECK: arith.select
// CHECK-NOT: linalg.generic
// CHECK: grouped_mm.matmul
func.func @chain(%x: !x, %other: !x, %w: tensor<1x16x16xf32>) -> !x {
  %bent = math.tanh %x : !x
  %less = arith.cmpf olt, %bent, %other : !x
  %least = arith.select %less, %bent, %other : tensor<8x16xi1>, !x
  %y = grouped_mm.matmul %least, %w offsets [8] : !x, tensor<1x16x16xf32> -> !x
  return %y : !x
}

// A sum is not repeated for each column.
// CHECK-LABEL: func.func {{.*}}sums_generic
// CHECK: scf.for
// CHECK: func.func {{.*}}sums_generic
// CHECK-NOT: scf.for
// CHECK: grouped_mm.matmul
func.func @sums(%x: !x, %start: tensor<8xf32>, %w: tensor<1x16x16xf32>) -> !x {
  %sums = linalg.reduce { arith.addf } ins(%x : !x) outs(%start : tensor<8xf32>) dimensions = [1]
  %empty = tensor.empty() : !x
  %spread = linalg.broadcast ins(%sums : tensor<8xf32>) outs(%empty : !x) dimensions = [1]
  %y = grouped_mm.matmul %spread, %w offsets [8] : !x, tensor<1x16x16xf32> -> !x
  return %y : !x
}
