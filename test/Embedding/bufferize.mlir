// RUN: gg-opt %s --one-shot-bufferize=bufferize-function-boundaries --canonicalize -o %t
// RUN: FileCheck %s --implicit-check-not=memref.copy --implicit-check-not=memref.alloc < %t
// RUN: gg-opt %t --buffer-deallocation-pipeline --gg-lower-to-runtime-calls \
// RUN:   | mlir-opt | FileCheck %s --check-prefix=CALLS
// CALLS-COUNT-4: call @gg_matmul

!x = tensor<8x4xf32>
!w = tensor<2x4x4xf32>

// CHECK-LABEL: @into_a_slice
// CHECK:       %[[W:.*]] = memref.subview %arg1
// CHECK:       %[[OUT:.*]] = memref.subview %arg2[8, 0]
// CHECK:       grouped_mm.call(%arg0, %[[W]], %[[OUT]]) writes [2]
func.func @into_a_slice(%x: !x, %all: tensor<3x2x4x4xf32>, %out: tensor<16x4xf32>) -> tensor<16x4xf32> {
  %w = tensor.extract_slice %all[1, 0, 0, 0] [1, 2, 4, 4] [1, 1, 1, 1] : tensor<3x2x4x4xf32> to !w
  %y = grouped_mm.matmul %x, %w offsets [3, 8] : !x, !w -> !x
  %z = tensor.insert_slice %y into %out[8, 0] [8, 4] [1, 1] : !x into tensor<16x4xf32>
  return %z : tensor<16x4xf32>
}

// CHECK-LABEL: @in_place
// CHECK:       grouped_mm.call(%arg0, %arg1, %arg2) writes [2]
func.func @in_place(%a: tensor<4x8xf32>, %b: !x, %sum: !w) -> !w {
  %y = grouped_mm.matmul %a, %b offsets [3, 8] accumulate %sum : !w : tensor<4x8xf32>, !x -> !w
  return %y : !w
}

// CHECK-LABEL: @one_call
// CHECK:       grouped_mm.call(%arg0, %arg2, %arg1, %arg3, %arg2) writes [3]
// CHECK-SAME:      grouped_mm.gather {{.*}} grouped_mm.matmul {{.*}} grouped_mm.scatter
func.func @one_call(%x: !x, %w: !w, %rows: tensor<8xi32>, %into: !x) -> !x {
  %g = grouped_mm.gather %x[%rows] dim 0 : !x, tensor<8xi32> -> !x
  %y = grouped_mm.matmul %g, %w offsets [3, 8] : !x, !w -> !x
  %z = grouped_mm.scatter %y into %into[%rows] : !x, tensor<8xi32> -> !x
  return %z : !x
}

// A kernel cannot write what it reads.
// CHECK-LABEL: @onto_its_operand
// CHECK:       %[[Y:.*]] = memref.alloc
// CHECK:       grouped_mm.call(%arg0, %arg1, %[[Y]])
// CHECK:       memref.copy %[[Y]], %arg0
func.func @onto_its_operand(%x: !x, %w: !w) -> !x {
  %y = grouped_mm.matmul %x, %w offsets [3, 8] : !x, !w -> !x
  %z = bufferization.materialize_in_destination %y in %x : (!x, !x) -> !x
  return %z : !x
}
