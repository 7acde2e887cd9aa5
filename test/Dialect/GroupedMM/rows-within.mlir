// RUN: gg-opt %s | gg-opt --emit-bytecode | gg-opt | FileCheck %s
// RUN: gg-opt %s --gg-lower-rows | FileCheck %s --check-prefix=KERNEL

// CHECK: block [1, 16] factor %arg1 : tensor<1xf32> within %arg2 : tensor<?xi64> :
// KERNEL-LABEL: @spare_rows
// KERNEL: tile.check %offsets
func.func @spare_rows(%x: tensor<8x32xbf16>, %f: tensor<1xf32>, %ends: tensor<?xi64>)
    -> (tensor<8x32xf4E2M1FN>, tensor<8x2xf8E4M3FN>) {
  %q:2 = grouped_mm.quantize %x block [1, 16] factor %f : tensor<1xf32> within %ends : tensor<?xi64>
      : tensor<8x32xbf16> -> tensor<8x32xf4E2M1FN>, tensor<8x2xf8E4M3FN>
  return %q#0, %q#1 : tensor<8x32xf4E2M1FN>, tensor<8x2xf8E4M3FN>
}

// The quantize that follows reports bad counts, once.
// CHECK: grouped_mm.amax %arg0 within %arg1 : tensor<3xi32> :
// KERNEL-LABEL: @masked_rows
// KERNEL-NOT: tile.check
// KERNEL: tile.global_load %counts
func.func @masked_rows(%x: tensor<3x8x32xbf16>, %counts: tensor<3xi32>) -> tensor<3x1xf32> {
  %f = grouped_mm.amax %x within %counts : tensor<3xi32> : tensor<3x8x32xbf16> -> tensor<3x1xf32>
  return %f : tensor<3x1xf32>
}
