// RUN: gg-opt %s --gg-vectorize | FileCheck %s --implicit-check-not=tile.dot --implicit-check-not=tile.load

#config = #tile.config<target = "cpu", tile_m = 16, tile_n = 16, tile_k = 16, width_step = 8, shorten = true>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

// CHECK: launch = #tile.launch<target = "cpu", warps = 1, reach = 16>, shared_bytes = 3072
// CHECK: tile.global_load %lhs{{.*}} -> vector<8xbf16>
// Rows past the end may hold anything, so they hold NaN.
// CHECK: arith.constant dense<0x7FC00000> : vector<1xf32>
// CHECK-COUNT-4: vector.fma {{.*}} : vector<16xf32>
// CHECK: tile.global_store {{.*}} : vector<8xbf16>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c16 = arith.constant 16 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    tile.work(%c0, %c0, %c0, %c0, %c64, %c64) paired n {
    ^bb0(%group: index, %m: index, %n: index, %k: index, %end: index, %width: index):
      %zero = arith.constant 0.0 : f32
      %zeros = tile.splat %zero : tensor<16x16xf32>
      %sums = scf.for %at = %c0 to %c128 step %c16 iter_args(%partial = %zeros) -> tensor<16x16xf32> {
        %a = tile.load %lhs[%m, %at] until [%end any, %c128 zero] {multiple = 8 : i32} : !matrix -> tensor<16x16xbf16>
        %b = tile.load %lhs[%at, %n] until [%c128 zero, %c128 zero] {multiple = 8 : i32} : !matrix -> tensor<16x16xbf16>
        %next = tile.dot %a, %b, %partial : tensor<16x16xbf16>, tensor<16x16xbf16> -> tensor<16x16xf32>
        scf.yield %next : tensor<16x16xf32>
      }
      %rounded = arith.truncf %sums : tensor<16x16xf32> to tensor<16x16xbf16>
      tile.store %rounded, %result[%m, %n] until [%end zero, %c128 zero] {multiple = 8 : i32} : tensor<16x16xbf16>, !matrix
    }
  }
  return %y : !tensor
}
