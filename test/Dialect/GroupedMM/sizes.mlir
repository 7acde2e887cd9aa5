// RUN: gg-opt %s --split-input-file --verify-diagnostics -o %t
// RUN: FileCheck %s < %t
// RUN: gg-opt %t --emit-bytecode | gg-opt | FileCheck %s
// RUN: gg-opt %t --emit-bytecode --emit-bytecode-version=5 | gg-opt | FileCheck %s
// RUN: gg-opt %t --mlir-print-op-generic | gg-opt | FileCheck %s
// RUN: gg-opt %t --gg-verify-offsets | FileCheck %s --check-prefix=SUMMED

// CHECK: offsets [3, 3, 8] :
// CHECK: sizes %cst : tensor<3xi32> :
// CHECK: sizes %arg2 : tensor<3xi64> tail zero {config = {stages = 3 : i64}}
// SUMMED-COUNT-2: offsets [3, 3, 8] :
// SUMMED: %[[ENDS:.*]] = linalg.generic
// SUMMED:   scf.for
// SUMMED:     tensor.extract %arg2
// SUMMED: offsets %[[ENDS]] : tensor<3xi64> tail zero
!x = tensor<8x4xf32>
!w = tensor<3x4x4xf32>
func.func @sizes(%x: !x, %w: !w, %n: tensor<3xi64>) -> (!x, !x, !x) {
  %known = arith.constant dense<[3, 0, 5]> : tensor<3xi32>
  %a = grouped_mm.matmul %x, %w sizes [3, 0, 5] : !x, !w -> !x
  %b = grouped_mm.matmul %x, %w sizes %known : tensor<3xi32> : !x, !w -> !x
  %c = grouped_mm.matmul %x, %w sizes %n : tensor<3xi64> tail zero {config = {stages = 3}}
      : !x, !w -> !x
  return %a, %b, %c : !x, !x, !x
}

// -----

func.func @short(%x: tensor<8x4xf32>, %w: tensor<2x4x4xf32>) {
  // expected-error@+1 {{offsets end at 7 (group 1) but the extent is 8}}
  %y = grouped_mm.matmul %x, %w sizes [3, 4] : tensor<8x4xf32>, tensor<2x4x4xf32> -> tensor<8x4xf32>
  return
}

// -----

func.func @negative(%x: tensor<8x4xf32>, %w: tensor<2x4x4xf32>) {
  // expected-error@+1 {{size -1 of group 1 is not between 0 and}}
  %y = grouped_mm.matmul %x, %w sizes [9, -1] : tensor<8x4xf32>, tensor<2x4x4xf32> -> tensor<8x4xf32>
  return
}
