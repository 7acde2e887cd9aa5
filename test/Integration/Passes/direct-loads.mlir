// DEFINE: %{prefetched} = gg-opt %s --gg-select-config=target=gfx950 --gg-tile --gg-mask --gg-elide-padding \
// DEFINE:   --gg-schedule --gg-stage-loads --gg-prefetch
// RUN: gg-opt %s --gg-select-config=target=gfx950 | FileCheck %s --check-prefix=PINNED
// RUN: %{prefetched} | gg-opt | FileCheck %s
// RUN: %{prefetched} --canonicalize --gg-assign-layouts --gg-allocate-shared --gg-distribute \
// RUN:   | gg-opt | FileCheck %s --check-prefix=LANES

// The later waves pass one more barrier before the loop, and the earlier ones after it.
// CHECK: tile.shared : !tile.shared<2x256x64xbf16, swizzled row_major>
// CHECK: tile.shared : !tile.shared<2x64x256xbf16, skewed row_major>
// CHECK: tile.work
// CHECK-NOT: tile.fetch
// CHECK: tile.await_copies pending 0
// CHECK-NEXT: tile.barrier
// CHECK: scf.if
// CHECK-NEXT: tile.barrier
// CHECK: scf.for
// CHECK-COUNT-2: tile.copy
// CHECK:   tile.shared_dot {{.*}}{alternates}
// CHECK: scf.if
// CHECK-NEXT: tile.barrier

// LANES-NOT: tile.shared_store
// LANES: tile.await_copies
// LANES-COUNT-8: tile.async_copy
// LANES-COUNT-8: tile.load_columns
// LANES: tile.phase multiplies
// LANES-COUNT-32: tile.mma
// LANES-NEXT: tile.phase
// LANES: tile.await_copies pending 0
// LANES-NEXT: tile.phase multiplies
// LANES-COUNT-32: tile.mma
// LANES-NEXT: tile.phase
func.func @forward(%x: tensor<?x2048xbf16>, %w: tensor<8x2048x2048xbf16>, %offs: tensor<8xi32>) -> tensor<?x2048xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> {config = {width_step = 256}}
      : tensor<?x2048xbf16>, tensor<8x2048x2048xbf16> -> tensor<?x2048xbf16>
  return %y : tensor<?x2048xbf16>
}

// Pins that suit only copies through registers get those.
// CHECK-LABEL: @one_stage
// CHECK: tile.fetch
// LANES-LABEL: @one_stage
// PINNED-LABEL: @one_stage
// PINNED: copy = "registers"
func.func @one_stage(%x: tensor<2x256x256xbf16>) -> tensor<2x256x256xbf16> {
  %y = grouped_mm.matmul %x, %x {config = {stages = 1}}
      : tensor<2x256x256xbf16>, tensor<2x256x256xbf16> -> tensor<2x256x256xbf16>
  return %y : tensor<2x256x256xbf16>
}
