// RUN: gg-opt %s | gg-opt --gg-expand-blocks | FileCheck %s
// RUN: gg-run %s --entry=step --target=cpu | grep PASS
// RUN: gg-compile %s --entry=forward --target=gfx942 -o %t && llvm-readelf -s %t | grep gg_forward_combine

!x = tensor<?x64xbf16>
!choices = tensor<?x2xi32>
!weights = tensor<?x2xf32>
!up = tensor<4x64x32xbf16, #grouped_mm.layout<column_major>>
!down = tensor<4x16x64xbf16>
!h = tensor<?x32xbf16>

// CHECK-LABEL: func.func @forward(
// CHECK:       %[[OFFSETS:.*]], %[[TOKENS:.*]], %[[POSITIONS:.*]] = grouped_mm.route
// CHECK-NEXT:  grouped_mm.gather %arg0[%[[TOKENS]]]
// CHECK-NEXT:  grouped_mm.matmul {{.*}} offsets %[[OFFSETS]] {{.*}} tail zero {expected_rows = 16
// CHECK-NEXT:  grouped_mm.epilogue {{.*}} as [interleaved] to [element]
// CHECK:       grouped_mm.matmul {{.*}} {config = {band = 2 : i64}
// CHECK-NEXT:  grouped_mm.combine %{{.*}}[%[[POSITIONS]]] weights %arg2
func.func @forward(%x: !x, %ids: !choices, %p: !weights, %w1: !up, %w2: !down) -> !x {
  %y = grouped_mm.moe %x[%ids] weights %p up %w1 down %w2 as interleaved
      {expected_rows = 16, configs = {down = {band = 2}}} : (!x, !choices, !weights, !up, !down) -> !x {
  ^bb0(%gate: f32, %up: f32):
    %a = arith.mulf %gate, %up : f32
    grouped_mm.yield %a
  }
  return %y : !x
}

// Only what the wanted gradients need is there, with the derivative of tanh(gate) * up.
// CHECK-LABEL: func.func @step(
// CHECK:       to [element, concatenated]
// CHECK:       grouped_mm.epilogue {{.*}} as [element, concatenated, row] to [concatenated] :
// CHECK:       %[[T:.*]] = math.tanh
// CHECK:       arith.mulf %[[T]], %[[T]]
// CHECK-NOT:   sum_rows
// CHECK:       grouped_mm.gather {{.*}} dim {{[01]}}
// CHECK:       grouped_mm.matmul {{.*}} -> tensor<4x32x64xbf16
// CHECK-NOT:   grouped_mm.matmul
func.func @step(%x: !x, %ids: !choices, %p: !weights, %w1: !up, %w2: !down) -> !up {
  %y, %k:5 = grouped_mm.moe %x[%ids] weights %p up %w1 down %w2 as concatenated {expected_rows = 256}
      : (!x, !choices, !weights, !up, !down) -> (!x, !h, tensor<4xi32>, tensor<?xi32>, !choices, tensor<?xf32>) {
  ^bb0(%gate: f32, %up: f32):
    %t = math.tanh %gate : f32
    %a = arith.mulf %t, %up : f32
    grouped_mm.yield %a
  }
  %dw = grouped_mm.moe_backward %y of %x kept (%k#0, %k#1, %k#2, %k#3, %k#4) up %w1 down %w2
      as concatenated for ["w_up"] {expected_rows = 256}
      : (!x, !x, !h, tensor<4xi32>, tensor<?xi32>, !choices, tensor<?xf32>, !up, !down) -> !up {
  ^bb0(%gate: f32, %up: f32):
    %t = math.tanh %gate : f32
    %a = arith.mulf %t, %up : f32
    grouped_mm.yield %a
  }
  return %dw : !up
}
