// The reference knows the order in which a quantize deals its codes, and so the known-answer check
// does.
// RUN: gg-run %s --target=sm_90a --emulate | FileCheck %s
// CHECK: PASS

func.func @quantize(%x: tensor<3x192xbf16>) -> (tensor<3x192xf8E4M3FN>, tensor<3x2xf32>) {
  %data, %scale = grouped_mm.quantize %x block [1, 128] {gg.dealt}
      : tensor<3x192xbf16> -> tensor<3x192xf8E4M3FN>, tensor<3x2xf32>
  return %data, %scale : tensor<3x192xf8E4M3FN>, tensor<3x2xf32>
}
