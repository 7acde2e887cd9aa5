// RUN: gg-opt %s --gg-form-kernels=target=sm_90a --mlir-print-local-scope | FileCheck %s
// RUN: gg-opt %s --gg-form-kernels=target=sm_80 | FileCheck %s --check-prefix=FUSED --implicit-check-not=gg.apart

// On Hopper the tokens are unpacked first, and their factor joins the sums. The weights stay packed.
// CHECK-LABEL: func.func @gg_f_dequantize(
// CHECK-NEXT:  grouped_mm.dequantize %arg0, %arg1 block [1, 32] {gg.apart}
// CHECK:       func.func @gg_f_matmul(
// CHECK-NEXT:  grouped_mm.dequantize {{.*}} block [32, 1]
// CHECK-NEXT:  grouped_mm.matmul {{.*}} alpha
// FUSED:       func.func @gg_f(
!x = tensor<512x256xbf16>
!w = tensor<4x256x256xbf16>
!tokens = tensor<512x256xf8E4M3FN>
!weights = tensor<4x256x256xf8E4M3FN, #grouped_mm.layout<column_major>>
func.func @f(%a: !tokens, %as: tensor<512x8xf8E8M0FNU>, %factor: tensor<1xf32>, %b: !weights,
             %bs: tensor<4x8x256xf8E8M0FNU>, %o: tensor<4xi32>) -> !x {
  %x = grouped_mm.dequantize %a, %as block [1, 32] factor %factor : tensor<1xf32>
      : !tokens, tensor<512x8xf8E8M0FNU> -> !x
  %w = grouped_mm.dequantize %b, %bs block [32, 1] : !weights, tensor<4x8x256xf8E8M0FNU> -> !w
  %y = grouped_mm.matmul %x, %w offsets %o : tensor<4xi32> : !x, !w -> !x
  return %y : !x
}
