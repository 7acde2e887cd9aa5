// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile --gg-mask --gg-elide-padding \
// RUN:   --gg-schedule --gg-stage-loads --gg-specialize-warps | FileCheck %s

// The consumers take a share of the masked rows, once their tiles are done.
// CHECK: tile.roles consumer
// CHECK-NOT: tile.report
// CHECK: tile.store
// CHECK-COUNT-2: tile.fill
// CHECK: } producer {
// CHECK-NOT: tile.fill
// CHECK: } rest {
// CHECK: tile.report
// CHECK-COUNT-2: tile.fill
// CHECK: {shared_fills}
func.func @masked(%x: tensor<8x?x256xbf16>, %w: tensor<8x256x512xbf16>, %counts: tensor<8xi32>) -> tensor<8x?x512xbf16> {
  %y = grouped_mm.matmul %x, %w counts %counts : tensor<8xi32> {config = {width_step = 256}}
      : tensor<8x?x256xbf16>, tensor<8x256x512xbf16> -> tensor<8x?x512xbf16>
  return %y : tensor<8x?x512xbf16>
}
