// RUN: gg-opt %s --gg-lower-to-runtime-calls --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @among_other_ops(
// CHECK-SAME:      %[[X:[a-z0-9]+]]: tensor<?x6xbf16>
// CHECK:       %[[SUM:.*]] = arith.addf %[[X]], %[[X]]
// CHECK:       %[[LHS:.*]] = bufferization.to_buffer %[[SUM]] read_only
// CHECK:       %[[ROWS:.*]] = memref.dim %[[LHS]]
// CHECK:       %[[OUT:.*]] = memref.alloc(%[[ROWS]])
// CHECK:       call @gg_matmul(%[[LHS]], %{{.*}}, %{{.*}}, %[[OUT]])
// CHECK:       %[[Y:.*]] = bufferization.to_tensor %[[OUT]] restrict writable
// CHECK:       arith.negf %[[Y]]
// Packed rows of 12 bytes are aligned to 4.
// CHECK:       llvm.mlir.global private constant @gg_matmul_ir("func.func @matmul(
// CHECK-SAME:      tensor<?x6xbf16, #grouped_mm.layout<row_major, align = 4>>
// CHECK-SAME:      tensor<2x6x8xbf16, #grouped_mm.layout<row_major>>
// CHECK-NOT:       embedder.note
// CHECK:       func.func private @gg_matmul(
// CHECK:       call @ggCall(
func.func @among_other_ops(%x: tensor<?x6xbf16>, %w: tensor<2x6x8xbf16>, %ends: tensor<2xi32>)
    -> tensor<?x8xbf16> {
  %sum = arith.addf %x, %x : tensor<?x6xbf16>
  %y = grouped_mm.matmul %sum, %w offsets %ends : tensor<2xi32> {embedder.note}
      : tensor<?x6xbf16>, tensor<2x6x8xbf16> -> tensor<?x8xbf16>
  %negated = arith.negf %y : tensor<?x8xbf16>
  return %negated : tensor<?x8xbf16>
}

// -----

// The tensor that is accumulated onto keeps its value, and each op gets its own function.
// CHECK-LABEL: func.func @accumulates_twice(
// CHECK:       %[[ONCE:.*]] = memref.alloc()
// CHECK:       memref.copy %{{.*}}, %[[ONCE]]
// CHECK:       call @gg_matmul(%{{[^,]*}}, %{{[^,]*}}, %[[ONCE]])
// CHECK:       call @gg_matmul_{{[0-9]+}}(
!sum = tensor<2x4x4xf32>
func.func @accumulates_twice(%a: tensor<4x8xf32>, %b: tensor<8x4xf32>, %sum: !sum) -> !sum {
  %once = grouped_mm.matmul %a, %b offsets [3, 8] accumulate %sum : !sum
      : tensor<4x8xf32>, tensor<8x4xf32> -> !sum
  %twice = grouped_mm.matmul %a, %b offsets [5, 8] accumulate %once : !sum
      : tensor<4x8xf32>, tensor<8x4xf32> -> !sum
  return %twice : !sum
}

// -----

// CHECK-LABEL: func.func @nothing_to_do(
// CHECK-NOT:   ggCall
func.func @nothing_to_do() {
  return
}

// -----

func.func @bad_constant(%x: tensor<8x4xf32>, %w: tensor<2x4x4xf32>) -> tensor<8x4xf32> {
  %ends = arith.constant dense<[3, 9]> : tensor<2xi32>
  // expected-error @below {{offset 9 of group 1 is past the extent 8}}
  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<2xi32>
      : tensor<8x4xf32>, tensor<2x4x4xf32> -> tensor<8x4xf32>
  return %y : tensor<8x4xf32>
}

// -----

// expected-error @below {{@ggCall is the name of gg's entry point}}
func.func @ggCall(%x: tensor<8x4xf32>, %w: tensor<2x4x4xf32>) -> tensor<8x4xf32> {
  %y = grouped_mm.matmul %x, %w offsets [3, 8] : tensor<8x4xf32>, tensor<2x4x4xf32> -> tensor<8x4xf32>
  return %y : tensor<8x4xf32>
}
