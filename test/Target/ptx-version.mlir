// Only the kernels that use Ada's FP8 instruction need a driver newer than CUDA 12.0's.

// RUN: gg-compile %s --target=sm_89 --emit=asm --entry=fp8 | FileCheck %s --check-prefix=FP8
// RUN: gg-compile %s --target=sm_89 --emit=asm --entry=unpacked | FileCheck %s --check-prefix=UNPACKED

// FP8: .version 8.4
// FP8: mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32
// UNPACKED: .version 7.8
// UNPACKED: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32

!x = tensor<2x16x128xf8E4M3FN>
!w = tensor<2x128x16xf8E4M3FN, #grouped_mm.layout<column_major>>
!scale = tensor<2x1x1xf32>
!a = tensor<2x16x128xbf16>
!b = tensor<2x128x16xbf16>
!y = tensor<2x16x16xbf16>

func.func @fp8(%x: !x, %xs: !scale, %w: !w, %ws: !scale) -> !y {
  %a = grouped_mm.dequantize %x, %xs block [128, 128] : !x, !scale -> !a
  %b = grouped_mm.dequantize %w, %ws block [128, 128] : !w, !scale -> !b
  %y = grouped_mm.matmul %a, %b : !a, !b -> !y
  return %y : !y
}

func.func @unpacked(%a: !a, %w: !w, %ws: !scale) -> !y {
  %b = grouped_mm.dequantize %w, %ws block [128, 128] : !w, !scale -> !b
  %y = grouped_mm.matmul %a, %b : !a, !b -> !y
  return %y : !y
}
