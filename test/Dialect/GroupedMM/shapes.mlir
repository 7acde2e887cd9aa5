// RUN: gg-opt %s --resolve-shaped-type-result-dims --canonicalize | FileCheck %s

// No op has to run for its sizes to be known.
// CHECK-LABEL: @sizes
// CHECK-NOT:   grouped_mm
// CHECK:       %[[TOKENS:.*]] = tensor.dim %arg1
// CHECK:       %[[ROWS:.*]] = arith.muli %[[TOKENS]], %c2
// CHECK-NOT:   grouped_mm
// CHECK:       return %[[ROWS]], %{{.*}} : index, index
!x = tensor<?x128xf32>
!w = tensor<4x128x128xf32>
func.func @sizes(%x: !x, %ids: tensor<?x2xi32>, %w: !w) -> (index, index) {
  %ends, %tokens, %places = grouped_mm.route %ids
      : tensor<?x2xi32> -> tensor<4xi32>, tensor<?xi32>, tensor<?x2xi32>
  %sorted = grouped_mm.gather %x[%tokens] dim 0 : !x, tensor<?xi32> -> !x
  %y = grouped_mm.matmul %sorted, %w offsets %ends : tensor<4xi32> : !x, !w -> !x
  %codes, %scales = grouped_mm.quantize %y block [128, 128]
      : !x -> tensor<?x128xf8E4M3FN>, tensor<?x1xf32>
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %y, %c0 : !x
  %blocks = tensor.dim %scales, %c0 : tensor<?x1xf32>
  return %rows, %blocks : index, index
}

// CHECK-LABEL: @casts
// CHECK:       %[[X:.*]] = grouped_mm.dequantize %arg0, {{.*}} -> tensor<8x128xf32>
// CHECK:       %[[Y:.*]] = grouped_mm.matmul %[[X]], %arg2 {{.*}} -> tensor<8x128xf32>
// CHECK:       %[[Z:.*]] = grouped_mm.epilogue (%[[Y]]) {{.*}} -> tensor<8x128xf32>
// CHECK:       tensor.cast %[[Z]]
func.func @casts(%codes: tensor<8x128xf8E4M3FN>, %scales: tensor<?x1xf32>, %w: !w) -> !x {
  %open = tensor.cast %codes : tensor<8x128xf8E4M3FN> to tensor<?x128xf8E4M3FN>
  %x = grouped_mm.dequantize %open, %scales block [1, 0]
      : tensor<?x128xf8E4M3FN>, tensor<?x1xf32> -> !x
  %y = grouped_mm.matmul %x, %w offsets [1, 2, 3, 8] : !x, !w -> !x
  %z = grouped_mm.epilogue (%y) as [element] to [element] : (!x) -> !x {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return %z : !x
}

// A fold must not make the op invalid.
// CHECK-LABEL: @kept
// CHECK:       %[[X:.*]] = tensor.cast
// CHECK:       grouped_mm.matmul %[[X]]
func.func @kept(%x: tensor<9x128xf32>, %w: !w) -> !x {
  %open = tensor.cast %x : tensor<9x128xf32> to !x
  %y = grouped_mm.matmul %open, %w offsets [1, 2, 3, 8] : !x, !w -> !x
  return %y : !x
}
