// Kernels of one module keep their own shared memory and tables. The PTX version is the newest that
// any of them needs, wherever that one stands.

// RUN: gg-compile %s --target=sm_89 --emit=asm | FileCheck %s
// RUN: gg-run %s --target=sm_89 --emulate | FileCheck %s --check-prefix=RESULT
// RUN: gg-run %s --target=gfx942 --emulate | FileCheck %s --check-prefix=RESULT

// CHECK: .version 8.4
// CHECK-COUNT-3: .entry
// RESULT: PASS

!x = tensor<16x128xbf16>
!w = tensor<2x128x128xbf16>
!w8 = tensor<2x128x128xf8E4M3FN, #grouped_mm.layout<column_major>>
func.func @chain(%x: !x, %u: !w, %v: !w8, %vs: tensor<2x1x1xf32>, %w: !w) -> !x {
  %first = grouped_mm.matmul %x, %u offsets [5, 16] : !x, !w -> !x
  %codes, %scales = grouped_mm.quantize %first block [1, 128] : !x -> tensor<16x128xf8E4M3FN>, tensor<16x1xf32>
  %a = grouped_mm.dequantize %codes, %scales block [1, 128] : tensor<16x128xf8E4M3FN>, tensor<16x1xf32> -> !x
  %b = grouped_mm.dequantize %v, %vs block [128, 128] : !w8, tensor<2x1x1xf32> -> !w
  %second = grouped_mm.matmul %a, %b offsets [9, 16] : !x, !w -> !x
  %third = grouped_mm.matmul %second, %w offsets [0, 16] : !x, !w -> !x
  return %third : !x
}
