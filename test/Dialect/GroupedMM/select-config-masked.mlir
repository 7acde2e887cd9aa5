// Masked rows cannot leave in bulk, so they take an exchange, unless pinned values leave no room.

// RUN: gg-opt %s --gg-select-config=target=sm_90a | FileCheck %s

!x = tensor<8x512x256xbf16>
!w = tensor<8x256x384xbf16>
!y = tensor<8x512x384xbf16>

// A whole configuration of release 0.1.0, which had no such key.
#released = {band = 8, blocks = 1, cluster = 1, copy = "bulk", instruction = "wgmma_64x8x16",
             rounds = 1, shorten = false, split = "fixed", stages = 4, store_buffers = 0, swap = true,
             target = "sm_90a", teams_m = 1, teams_n = 2, tile_k = 64, tile_m = 256, tile_n = 128,
             width_step = 16}

// CHECK: exchange = 32
// CHECK: exchange = 16 {{.*}} tile_m = 48
// CHECK: exchange = 0 {{.*}} teams_n = 1 {{.*}} tile_n = 192
// CHECK: exchange = 0 {{.*}} stages = 4
func.func @masked(%x: !x, %w: !w, %counts: tensor<8xi32>) -> (!y, !y, !y, !y) {
  %chosen = grouped_mm.matmul %x, %w counts %counts : tensor<8xi32> : !x, !w -> !y
  %narrow = grouped_mm.matmul %x, %w counts %counts : tensor<8xi32> {config = {tile_m = 48}} : !x, !w -> !y
  %odd = grouped_mm.matmul %x, %w counts %counts : tensor<8xi32>
      {config = {tile_m = 64, tile_n = 192, teams_n = 1}} : !x, !w -> !y
  %whole = grouped_mm.matmul %x, %w counts %counts : tensor<8xi32> {config = #released} : !x, !w -> !y
  return %chosen, %narrow, %odd, %whole : !y, !y, !y, !y
}
