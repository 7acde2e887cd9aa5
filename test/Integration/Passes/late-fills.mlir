// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile --gg-mask --gg-elide-padding \
// RUN:   --gg-schedule --gg-stage-loads --gg-specialize-warps \
// RUN:   | FileCheck %s --implicit-check-not=tile.fill

// Fills wait for the producer, at a barrier of its team. The check does not.
// CHECK: tile.role "consumer"
// CHECK-NOT: tile.report
// CHECK: tile.store
// CHECK: tile.role "producer"
// CHECK: tile.drain
// CHECK: tile.barrier team %c2
// CHECK-NEXT: {{^ *}}}
// CHECK-NEXT: tile.role "rest"
// CHECK: tile.report
// CHECK: tile.barrier team %c2
// CHECK: tile.fill {{.*}} past %counts
// CHECK: tile.fill
func.func @masked(%x: tensor<8x?x256xbf16>, %w: tensor<8x256x512xbf16>, %counts: tensor<8xi32>) -> tensor<8x?x512xbf16> {
  %y = grouped_mm.matmul %x, %w counts %counts : tensor<8xi32> {config = {width_step = 256}}
      : tensor<8x?x256xbf16>, tensor<8x256x512xbf16> -> tensor<8x?x512xbf16>
  return %y : tensor<8x?x512xbf16>
}
