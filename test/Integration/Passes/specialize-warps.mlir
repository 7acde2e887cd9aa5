// DEFINE: %{passes} = --gg-tile --gg-mask --gg-elide-padding --gg-schedule --gg-stage-loads --gg-specialize-warps
// RUN: gg-opt %s --gg-select-config=target=sm_90a %{passes} | FileCheck %s \
// RUN:   --implicit-check-not=tile.copy --implicit-check-not=tile.shared_dot \
// RUN:   --implicit-check-not=tile.store --implicit-check-not=tile.fill --implicit-check-not=tile.report
// RUN: gg-opt %s --gg-select-config=target=sm_80 %{passes} | FileCheck %s --check-prefix=WARPS

// CHECK: !ring = !tile.ring<slots = 4, consumers = 8, blocks = 2>
// CHECK: !ring1 = !tile.ring<slots = 4, consumers = 8, words = 6>
// CHECK: %[[RING:.*]] = tile.ring : !ring
// CHECK: %[[QUEUE:.*]] = tile.ring : !ring1
// CHECK: tile.role "consumer"
// CHECK-NOT: %offsets
// CHECK:   tile.receive %[[QUEUE]]
// CHECK:   %[[SUMS:.*]] = scf.for
// CHECK:     tile.wait %[[RING]]
// CHECK:     tile.shared_dot async
// CHECK:     tile.await_dots pending 1
// CHECK:     scf.if
// CHECK-NEXT:  tile.release %[[RING]]
// CHECK:   %[[READY:.*]] = tile.await_dots pending 0(%[[SUMS]]
// CHECK:   tile.release %[[RING]]
// CHECK:   arith.truncf %[[READY]]
// CHECK:   tile.store
// CHECK: tile.role "producer"
// CHECK:   memref.load %offsets
// CHECK:   tile.send %[[QUEUE]]
// CHECK:   tile.acquire %[[RING]]
// CHECK-COUNT-2: tile.copy
// CHECK:   tile.commit %[[RING]]
// CHECK:   tile.send %[[QUEUE]]
// CHECK:   tile.drain %[[RING]]
// CHECK: tile.role "rest"
// CHECK:   tile.report
// CHECK-COUNT-2: tile.fill

// WARPS-NOT: tile.roles
// WARPS: tile.work
func.func @forward(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
      {config = {tile_m = 128, width_step = 128, stages = 4}}
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}
