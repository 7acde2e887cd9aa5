// RUN: gg-opt %s --split-input-file --verify-diagnostics

// expected-error@+1 {{tile_m and tile_k must be multiples of 8}}
#config = #tile.config<target = "cpu", tile_m = 7, tile_n = 16, tile_k = 16, width_step = 8, shorten = true>

// -----

// expected-error@+1 {{no tile may have more than 2^20 elements}}
#config = #tile.config<target = "cpu", tile_m = 16, tile_n = 512, tile_k = 4096, width_step = 8>

// -----

// expected-error@+1 {{config's vectors must be one of sse2, neon, avx2, avx512, amx}}
#config = #tile.config<target = "cpu", tile_m = 16, tile_n = 16, tile_k = 16, width_step = 8, vectors = "mmx">

// -----

// expected-error@+1 {{config has the key "stages"}}
#config = #tile.config<target = "cpu", tile_m = 16, tile_n = 16, tile_k = 16, width_step = 8, stages = 2>

// -----

// expected-error@+1 {{the target has no async copies}}
#config = #tile.config<target = "gfx942", instruction = "mfma_16x16x16", copy = "async", stages = 2, tile_m = 64, tile_n = 64, tile_k = 64, width_step = 16>

// -----

// expected-error@+1 {{2 on a target that has clusters}}
#launch = #tile.launch<target = "sm_80", warps = 4, cluster = 2>

// -----

// expected-error@+1 {{a swizzled slot is a multiple of 1024 bytes}}
!stages = !tile.shared<2x7x64xbf16, swizzled row_major>

// -----

func.func @outside() {
  // expected-error@+1 {{must stand in a kernel}}
  %lane = tile.id lane
  return
}

// -----

#config = #tile.config<target = "sm_90a", instruction = "wgmma_64x8x16", swap = true, copy = "bulk",
                       tile_m = 64, tile_n = 64, tile_k = 64, width_step = 64, stages = 2>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %one = arith.constant 1.0 : f32
    %t = tile.splat %one : tensor<32x32xf32>
    // expected-error@+1 {{needs the sizes of its kernel's config}}
    %d = tile.dot %t, %t, %t : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
  }
  return %y : !tensor
}

// -----

#config = #tile.config<target = "sm_90a", instruction = "wgmma_64x8x16", swap = true, copy = "bulk",
                       tile_m = 64, tile_n = 64, tile_k = 64, width_step = 64, stages = 2>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %one = arith.constant 1.0 : f32
    %t = tile.splat %one : tensor<64x32xf32>
    // expected-error@+1 {{needs tiles of M x K, K x N and M x N}}
    %d = tile.dot %t, %t, %t : tensor<64x32xf32>, tensor<64x32xf32> -> tensor<64x32xf32>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    // expected-error@+1 {{must give the buffer's element type}}
    %t = tile.load %lhs[%c0, %c0] until [%c0 zero, %c0 zero] {multiple = 1 : i32} : !matrix -> tensor<64x64xf32>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    // expected-error@+1 {{needs a multiple that is a power of two}}
    %t = tile.load %lhs[%c0, %c0] until [%c0 zero, %c0 zero] {multiple = 3 : i32} : !matrix -> tensor<64x64xbf16>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %one = arith.constant 1.0 : f32
    %t = tile.splat %one : tensor<64x64xf32>
    // expected-error@+1 {{must give a tile half as wide}}
    %h = tile.half %t : tensor<64x64xf32> -> tensor<64x64xf32>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %one = arith.constant 1.0 : f32
    %t = tile.splat %one : tensor<64x64xf32>
    // expected-error@+1 {{for each 16, 32, 64 or 128 columns}}
    %q:2 = tile.encode %t : tensor<64x64xf32> -> tensor<64x64xf8E4M3FN>, tensor<64x8xf32>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    // expected-error@+1 {{needs a matrix of FP8, FP4 or i4}}
    %v = tile.scaled %lhs block [1, 128] : !matrix -> !matrix
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %one = arith.constant 1.0 : f32
    // expected-error@+1 {{has a layout for other threads}}
    %t = tile.splat %one : tensor<16x16xf32, #tile.sums<tile_m = 16, tile_n = 16, instruction = "mma_16x8x16">>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %one = arith.constant 1.0 : f32
    // expected-error@+1 {{needs mfma_16x16x16, which sm_90a lacks}}
    %t = tile.splat %one : tensor<16x16xf32, #tile.sums<tile_m = 16, tile_n = 16, instruction = "mfma_16x16x16">>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!ring = !tile.ring<slots = 2, consumers = 4>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %ring = tile.ring : !ring
    // expected-error@+1 {{must be followed in its block by a tile.commit}}
    %slot = tile.acquire %ring : !ring
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!ring = !tile.ring<slots = 2, consumers = 4>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %ring = tile.ring : !ring
    %slot = tile.acquire %ring : !ring
    // expected-error@+1 {{must count the 0 bytes that its bulk copies bring}}
    tile.commit %ring bytes 64 : !ring
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!ring = !tile.ring<slots = 2, consumers = 4>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %ring = tile.ring : !ring
    // expected-error@+1 {{needs one value for each word}}
    tile.send %ring(%c0) : !ring
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!ring = !tile.ring<slots = 2, consumers = 4>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %ring = tile.ring : !ring
    // expected-error@+1 {{needs a ring with loaders}}
    tile.pass %ring : !ring
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!ring = !tile.ring<slots = 2, consumers = 4>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %ring = tile.ring : !ring
    %true = arith.constant true
    %either = arith.select %true, %ring, %ring : !ring
    // expected-error@+1 {{must take buffers and rings straight from what makes them}}
    tile.drain %either : !ring
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!stages = !tile.shared<2x64x64xbf16, swizzled row_major>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %stages = tile.shared : !stages
    // expected-error@+1 {{needs a swizzled slot that holds its shape}}
    tile.copy %lhs[%c0, %c0] until [%c0 none, %c0 none] to %stages[%c0] {multiple = 8 : i32, shape = array<i64: 128, 64>, shift = 0 : i32} : !matrix, !stages
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!stages = !tile.shared<2x64x64xbf16, swizzled row_major>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch, shared_bytes = 32768 : i32} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %first = tile.shared {address = 0 : i32} : !stages
    // expected-error@+1 {{overlaps other shared memory}}
    %second = tile.shared {address = 8192 : i32} : !stages
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    // expected-error@+1 {{must give every warp of the block a role}}
    tile.roles { tile.role "some" warps 0 to 4 { tile.publish } }
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    // expected-error@+1 {{as many registers as the others of its four warps}}
    tile.roles { tile.role "a" warps 0 to 5 registers 64 { tile.publish } tile.role "b" warps 5 to 8 registers 40 { tile.publish } }
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %v = arith.constant dense<0.0> : vector<4xf32>
    // expected-error@+1 {{needs the fragments of its instruction}}
    %d = tile.mma <"mma_16x8x16"> %v, %v, %v : vector<4xf32>, vector<4xf32> -> vector<4xf32>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    // expected-error@+1 {{moves a power of two of bytes}}
    %v = tile.shared_load %c0 : vector<3xf32>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    // expected-error@+1 {{needs a box of 1 to 256 rows}}
    tile.bulk_store %c0, %result[%c0, %c0] {rows = 8 : i32, columns = 24 : i32} : !matrix
  }
  return %y : !tensor
}

// -----

// expected-error@+1 {{direct loads use 2 stages}}
#config = #tile.config<target = "gfx950", instruction = "mfma_16x16x32", copy = "async", stages = 3, tile_m = 64, tile_n = 64, tile_k = 64, width_step = 16>

// -----

// expected-error@+1 {{only lines of 128 bytes or more are skewed}}
!stages = !tile.shared<2x64x32xbf16, skewed row_major>
