// Gathers, pairs, sums and a scatter, on the CPU and on one GPU for each kind of copy.

// DEFINE: %{run} = gg-run %{fused-kernels} --counts=20,0,33,1
// RUN: %{run} --entry=pairs --target=cpu | FileCheck %s
// RUN: %{run} --entry=pairs --target=sm_80 --emulate | FileCheck %s
// RUN: env GG_EMULATE_ORDER=1 %{run} --entry=pairs --target=gfx942 --emulate | FileCheck %s
// RUN: %{run} --entry=gather_along_k --target=cpu | FileCheck %s
// RUN: %{run} --entry=gather_along_k --target=sm_80 --emulate | FileCheck %s
// RUN: %{run} --entry=gather_along_k --target=gfx1100 --emulate | FileCheck %s
// CHECK: PASS

// A masked tile may be narrower than the rows that share a scale.
// RUN: gg-run %s --counts=20,140,0 --target=sm_89 --emulate | FileCheck %s

!x = tensor<3x256x128xf8E4M3FN>
!w = tensor<3x128x64xf8E4M3FN, #grouped_mm.layout<column_major>>
!y = tensor<3x256x64xbf16>
func.func @masked(%x: !x, %xs: tensor<3x2x1xf32>, %w: !w, %ws: tensor<3x1x1xf32>, %counts: tensor<3xi32>) -> !y {
  %a = grouped_mm.dequantize %x, %xs block [128, 128] : !x, tensor<3x2x1xf32> -> tensor<3x256x128xbf16>
  %b = grouped_mm.dequantize %w, %ws block [128, 128] : !w, tensor<3x1x1xf32> -> tensor<3x128x64xbf16>
  %y = grouped_mm.matmul %a, %b counts %counts : tensor<3xi32>
      : tensor<3x256x128xbf16>, tensor<3x128x64xbf16> -> !y
  return %y : !y
}
