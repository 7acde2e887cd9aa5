// No rule of the dialect rests on who else uses a value, so upstream's passes keep the IR valid.
// RUN: gg-opt %s --inline --cse --loop-invariant-code-motion --gg-fold-elementwise | FileCheck %s

!y = tensor<8x4xf32>
!w = tensor<2x4x4xf32>
!rows = tensor<8xi32>

func.func private @negated(%x: !y, %w: !w) -> !y {
  %y = grouped_mm.matmul %x, %w offsets [3, 8] : !y, !w -> !y
  %z = grouped_mm.epilogue (%y) as [element] to [element] : (!y) -> !y {
  ^bb0(%a: f32):
    %b = arith.negf %a : f32
    grouped_mm.yield %b
  }
  return %z : !y
}

// CHECK-NOT:   @negated
// CHECK-LABEL: @shared_product
// CHECK:       %[[Y:.*]] = grouped_mm.matmul
// CHECK:       math.exp
// CHECK:       grouped_mm.epilogue (%[[Y]])
// CHECK:       arith.negf
func.func @shared_product(%x: !y, %w: !w) -> (!y, !y, !y) {
  %y = grouped_mm.matmul %x, %w offsets [3, 8] : !y, !w -> !y
  %e = linalg.exp ins(%y : !y) outs(%x : !y) -> !y
  %z = call @negated(%x, %w) : (!y, !w) -> !y
  return %y, %e, %z : !y, !y, !y
}

// CHECK-LABEL: @in_any_order
// CHECK:       grouped_mm.scatter
func.func @in_any_order(%codes: tensor<8x4xf8E4M3FN>, %scales: tensor<8x1xf32>, %rows: !rows,
                        %columns: tensor<4xi32>, %into: !y) -> (!y, !y) {
  %c = grouped_mm.gather %codes[%rows] dim 0 : tensor<8x4xf8E4M3FN>, !rows -> tensor<8x4xf8E4M3FN>
  %s = grouped_mm.gather %scales[%rows] dim 0 : tensor<8x1xf32>, !rows -> tensor<8x1xf32>
  %v = grouped_mm.dequantize %c, %s block [1, 0] : tensor<8x4xf8E4M3FN>, tensor<8x1xf32> -> !y
  %g = grouped_mm.gather %v[%columns] dim 1 : !y, tensor<4xi32> -> !y
  %z = grouped_mm.scatter %g into %into[%rows] : !y, !rows -> !y
  return %v, %z : !y, !y
}
