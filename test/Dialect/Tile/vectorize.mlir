// DEFINE: %{choices} = vectors = "avx2"
// DEFINE: %{check} = sed 's/CHOICES/%{choices}/' %s | gg-opt --gg-vectorize \
// DEFINE:   | FileCheck %s --implicit-check-not=tile.dot --implicit-check-not=tile.load --check-prefixes=CHECK
// RUN: %{check},COLUMNS --implicit-check-not=tile.block_mma
// REDEFINE: %{choices} = vectors = "avx512", swap = true
// RUN: %{check},DEPTH
// REDEFINE: %{choices} = vectors = "amx"
// RUN: %{check},BLOCKS

#config = #tile.config<target = "cpu", tile_m = 16, tile_n = 16, tile_k = 128, width_step = 8, shorten = true, CHOICES>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

// CHECK: launch = #tile.launch<target = "cpu", warps = 1, reach = 128>, shared_bytes =

// Where rhs streams, vectors lie along its columns. Rows past the end may hold anything, so they hold NaN.
// COLUMNS: tile.global_load %lhs{{.*}} -> vector<8xbf16>
// COLUMNS: arith.constant dense<0x7FC00000> : vector<8xf32>
// A single row multiplies rhs as that arrives.
// COLUMNS: scf.if
// COLUMNS:   tile.touch %lhs
// COLUMNS:   %[[LOADED:.*]] = tile.global_load %lhs{{.*}} -> vector<8xbf16>
// COLUMNS:   %[[WIDE:.*]] = arith.extf %[[LOADED]]
// COLUMNS:   vector.fma %{{.*}}, %[[WIDE]], %{{.*}} : vector<8xf32>
// COLUMNS: else
// COLUMNS-COUNT-12: vector.fma {{.*}} : vector<8xf32>

// Where lhs streams, they lie along K, and their lanes are added up.
// DEPTH-COUNT-24: vector.fma {{.*}} : vector<16xf32>
// DEPTH: arith.addf {{.*}} : vector<4xf32>

// NaN is packed as its bits. Sums that the instruction may have flushed are made again.
// BLOCKS: arith.constant dense<32704> : vector<32xi16>
// BLOCKS: tile.block_mma {{.*}} {columns = 16 : i32, pitches = {{.*}}, rows = 16 : i32}
// BLOCKS: scf.if
// BLOCKS:   vector.fma {{.*}} : vector<16xf32>

// CHECK: tile.global_store {{.*}} : vector<8xbf16>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %rows = memref.dim %lhs, %c0 : !matrix
    tile.work(%c0, %c0, %c0, %c0, %rows, %c64) paired n {
    ^bb0(%group: index, %m: index, %n: index, %k: index, %end: index, %width: index):
      %zero = arith.constant 0.0 : f32
      %zeros = tile.splat %zero : tensor<16x16xf32>
      %sums = scf.for %at = %c0 to %c128 step %c128 iter_args(%partial = %zeros) -> tensor<16x16xf32> {
        %a = tile.load %lhs[%m, %at] until [%end any, %c128 zero] {multiple = 8 : i32} : !matrix -> tensor<16x128xbf16>
        %b = tile.load %lhs[%at, %n] until [%c128 zero, %c128 zero] {multiple = 8 : i32} : !matrix -> tensor<128x16xbf16>
        %next = tile.dot %a, %b, %partial : tensor<16x128xbf16>, tensor<128x16xbf16> -> tensor<16x16xf32>
        scf.yield %next : tensor<16x16xf32>
      }
      %rounded = arith.truncf %sums : tensor<16x16xf32> to tensor<16x16xbf16>
      tile.store %rounded, %result[%m, %n] until [%end zero, %c128 zero] {multiple = 8 : i32} : tensor<16x16xbf16>, !matrix
    }
  }
  return %y : !tensor
}
