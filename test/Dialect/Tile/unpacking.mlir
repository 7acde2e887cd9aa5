// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile --gg-mask --gg-elide-padding --gg-schedule \
// RUN:   --gg-stage-loads | FileCheck %s
// RUN: gg-opt %s --gg-pipeline=target=sm_90a | FileCheck %s --check-prefix=LLVM

!ends = tensor<4xi32>
!x = tensor<8x256xbf16>
!w = tensor<4x256x256xbf16>

// Weights whose K is not contiguous stay packed, with a row of scales for each k.
// CHECK-LABEL: @across
// CHECK:       tile.shared : !tile.shared<{{.*}}xf4E2M1FN, swizzled row_major>
// CHECK:       tile.shared_dot {{.*}}by_k
// LLVM-LABEL:  llvm.func @gg_across
// LLVM:        movmatrix
!codes = tensor<4x256x256xf4E2M1FN>
func.func @across(%x: !x, %codes: !codes, %scales: tensor<4x256x8xf8E8M0FNU>, %o: !ends) -> !x {
  %w = grouped_mm.dequantize %codes, %scales block [1, 32] : !codes, tensor<4x256x8xf8E8M0FNU> -> !w
  %y = grouped_mm.matmul %x, %w offsets %o : !ends : !x, !w -> !x
  return %y : !x
}

// CHECK-LABEL: @rounded
// CHECK:       tile.shared_dot {{.*}}scale_values
// LLVM-LABEL:  llvm.func @gg_rounded
// LLVM-NOT:    movmatrix
!bytes = tensor<4x256x256xf8E4M3FN, #grouped_mm.layout<column_major>>
func.func @rounded(%x: !x, %codes: !bytes, %scales: tensor<4x2x2xf32>, %o: !ends) -> !x {
  %w = grouped_mm.dequantize %codes, %scales block [128, 128] : !bytes, tensor<4x2x2xf32> -> !w
  %y = grouped_mm.matmul %x, %w offsets %o : !ends : !x, !w -> !x
  return %y : !x
}

// A result of f32 keeps the scales' digits, in sums that are kept apart.
// CHECK-LABEL: @wide
// CHECK-NOT:   scale_values
// LLVM-LABEL:  llvm.func @gg_wide
!sums = tensor<?x256xf32>
func.func @wide(%x: !x, %codes: !bytes, %scales: tensor<4x2x256xf32>, %o: !ends) -> !sums {
  %w = grouped_mm.dequantize %codes, %scales block [128, 1] : !bytes, tensor<4x2x256xf32> -> !w
  %y = grouped_mm.matmul %x, %w offsets %o : !ends : !x, !w -> !sums
  return %y : !sums
}
