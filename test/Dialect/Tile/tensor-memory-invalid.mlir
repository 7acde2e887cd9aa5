// RUN: gg-opt %s --split-input-file --verify-diagnostics

// expected-error@+1 {{wgmma and tcgen05 go together with bulk copies}}
#config = #tile.config<target = "sm_100a", instruction = "tcgen05_128x8x16", stages = 2, tile_m = 128, tile_n = 128, tile_k = 64, width_step = 16, copy = "async">

// -----

// expected-error@+1 {{has a power of two of columns, from 32 to 512}}
!ring = !tile.ring<slots = 2, consumers = 8, columns = 48>

// -----

// expected-error@+1 {{only an issuer reads alone}}
!ring = !tile.ring<slots = 2, consumers = 8, alone = true>

// -----

// expected-error@+1 {{only scales of a byte are tiled}}
!scales = !tile.shared<2x128x4xf32, scales 1 tiled>

// -----

#launch = #tile.launch<target = "sm_100a", warps = 12>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!ring = !tile.ring<slots = 2, consumers = 8, columns = 32>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %ring = tile.ring : !ring
    // expected-error@+1 {{needs a ring with enough columns}}
    tile.tensor_copy %c0 to %ring[32] : !ring
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_100a", warps = 12>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!ring = !tile.ring<slots = 2, consumers = 8, columns = 32>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %ring = tile.ring : !ring
    // expected-error@+1 {{gives 2, 4 or 8 pieces}}
    %piece = tile.tensor_load %ring[%c0, %c0] : !ring -> vector<4xf32>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_100a", warps = 12>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!ring = !tile.ring<slots = 2, consumers = 8, columns = 32>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %ring = tile.ring : !ring
    // expected-error@+1 {{only on a ring that has an issuer}}
    tile.release %ring {issued} : !ring
  }
  return %y : !tensor
}

// -----

// expected-error@+1 {{helpers must be 4, or 8 beside tcgen05}}
#config = #tile.config<target = "sm_90a", instruction = "wgmma_64x8x16", stages = 2, tile_m = 64, tile_n = 64, tile_k = 64, width_step = 16, copy = "bulk", helpers = 8>
