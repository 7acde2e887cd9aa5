// RUN: gg-opt %s --gg-lower-to-runtime-calls --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @among_other_ops(
// CHECK-SAME:      %[[X:[a-z0-9]+]]: tensor<?x6xbf16>
// CHECK:       %[[SUM:.*]] = arith.addf %[[X]], %[[X]]
// CHECK:       %[[LHS:.*]] = bufferization.to_buffer %[[SUM]] read_only
// CHECK:       %[[ROWS:.*]] = tensor.dim %[[SUM]]
// CHECK:       %[[OUT:.*]] = memref.alloc(%[[ROWS]])
// CHECK:       call @gg_matmul(%[[LHS]], %{{.*}}, %{{.*}}, %[[OUT]])
// CHECK:       %[[Y:.*]] = bufferization.to_tensor %[[OUT]] restrict writable
// CHECK:       arith.negf %[[Y]]
// CHECK:       llvm.mlir.global private constant @gg_matmul_ir("func.func @matmul(
// CHECK-NOT:       embedder.note
// CHECK-SAME:      runtime-calls.mlir{{.*}}:{{[0-9]+}}:8)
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

// -----

// The ops that fuse into a matmul go with it. `into` keeps its value.
// CHECK-LABEL: func.func @fused(
// CHECK-NOT:   grouped_mm.
// CHECK:       memref.copy %{{.*}}, %[[INTO:.*]] : memref<9x4xf32>
// CHECK:       call @gg_matmul({{.*}}, %[[INTO]], %{{[^,]*}}, %{{[^,]*}}, %{{[^,]*}}) :
// CHECK-NOT:   grouped_mm.
// CHECK:       constant @gg_matmul_ir(
// CHECK-SAME:      grouped_mm.gather {{.*}} grouped_mm.dequantize {{.*}} grouped_mm.matmul
// CHECK-SAME:      grouped_mm.epilogue {{.*}} grouped_mm.scatter
// CHECK:       call @ggCallMany(
!y = tensor<?x4xf32>
!rows = tensor<?xi32>
func.func @fused(%x: tensor<5x8xf32>, %rows: !rows, %codes: tensor<2x8x4xf8E4M3FN>,
                 %scales: tensor<2x1x4xf32>, %into: tensor<9x4xf32>) -> (!y, !y, tensor<9x4xf32>) {
  %picked = grouped_mm.gather %x[%rows] dim 0 : tensor<5x8xf32>, !rows -> tensor<?x8xf32>
  %w = grouped_mm.dequantize %codes, %scales block [0, 1]
      : tensor<2x8x4xf8E4M3FN>, tensor<2x1x4xf32> -> tensor<2x8x4xf32>
  %y = grouped_mm.matmul %picked, %w offsets [3, 8] : tensor<?x8xf32>, tensor<2x8x4xf32> -> !y
  %z:3 = grouped_mm.epilogue (%y) as [element] to [element, element, element] : (!y) -> (!y, !y, !y) {
  ^bb0(%a: f32):
    grouped_mm.yield %a, %a, %a
  }
  %placed = grouped_mm.scatter %z#0 into %into[%rows] : !y, !rows -> tensor<9x4xf32>
  return %z#1, %z#2, %placed : !y, !y, tensor<9x4xf32>
}

// -----

// Stock tools can read what is left, and the weights are not copied.
// CHECK-LABEL: func.func @elsewhere(
// CHECK-NOT:   #grouped_mm
// CHECK:       bufferization.to_buffer {{.*}} to memref<2x4x4xf4E2M1FN, strided<[?, ?, ?], offset: ?>, 1>
// CHECK:       memref.alloc() {{.*}} : memref<8x4xf32, 1>
// CHECK:       call @gg_matmul(
// CHECK:       call @gg_amax({{.*}}, %arg3)
// CHECK-NEXT:  return
!codes = tensor<2x4x4xf4E2M1FN, #grouped_mm.layout<column_major>>
func.func @elsewhere(%rows: memref<8x4xf32, 1>, %stored: memref<2x4x4xf4E2M1FN, 1>,
                     %scales: tensor<2x1x4xf32>, %out: memref<1xf32, 1>) {
  %x = bufferization.to_tensor %rows restrict : memref<8x4xf32, 1> to tensor<8x4xf32>
  %codes = bufferization.to_tensor %stored restrict : memref<2x4x4xf4E2M1FN, 1> to !codes
  %w = grouped_mm.dequantize %codes, %scales block [0, 1] : !codes, tensor<2x1x4xf32> -> tensor<2x4x4xf32>
  %y = grouped_mm.matmul %x, %w offsets [3, 8] : tensor<8x4xf32>, tensor<2x4x4xf32> -> tensor<8x4xf32>
  %most = grouped_mm.amax %y : tensor<8x4xf32> -> tensor<1xf32>
  bufferization.materialize_in_destination %most in restrict writable %out
      : (tensor<1xf32>, memref<1xf32, 1>) -> ()
  return
}

// -----

func.func @open_parts(%x: tensor<8x4xf32>) -> tensor<?xf32> {
  // expected-error @below {{has a result whose size no operand tells}}
  %parts = grouped_mm.amax %x : tensor<8x4xf32> -> tensor<?xf32>
  return %parts : tensor<?xf32>
}
