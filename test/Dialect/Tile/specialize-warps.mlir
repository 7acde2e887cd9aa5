// RUN: gg-opt %s --gg-specialize-warps | FileCheck %s --implicit-check-not=tile.copy \
// RUN:   --implicit-check-not=tile.shared_dot --implicit-check-not=tile.store
// RUN: sed '/^ *tile.release/d' %s | not gg-opt --gg-specialize-warps 2>&1 | FileCheck %s --check-prefix=HELD
// RUN: sed '/^ *tile.release/p' %s | not gg-opt --gg-specialize-warps 2>&1 | FileCheck %s --check-prefix=TWICE

#config = #tile.config<target = "sm_90a", instruction = "wgmma_64x8x16", swap = true, copy = "bulk",
                       tile_m = 64, tile_n = 64, tile_k = 64, width_step = 64, stages = 2>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!stages = !tile.shared<2x64x64xbf16, swizzled row_major>
!ring = !tile.ring<slots = 2, consumers = 4>

// HELD: 'tile.wait' op must be followed in its block by a tile.release
// TWICE: must stand in a K loop as --gg-stage-loads leaves it

// CHECK: tile.role "consumer" warps 0 to 4 {
// CHECK:   tile.receive
// CHECK:   tile.shared_dot async
// CHECK:   tile.await_dots pending 1
// CHECK:   tile.await_dots pending 0
// CHECK:   tile.store
// CHECK: tile.role "producer" warps 4 to 5 {
// CHECK:   tile.send
// CHECK-COUNT-2: tile.copy
// CHECK:   tile.send
// CHECK: tile.role "rest" warps 5 to 8 {
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %as = tile.shared : !stages
    %bs = tile.shared : !stages
    %ring = tile.ring : !ring
    tile.work(%c0, %c0, %c0, %c0, %c64, %c64) paired n {
    ^bb0(%group: index, %m: index, %n: index, %k: index, %end: index, %width: index):
      %zero = arith.constant 0.0 : f32
      %zeros = tile.splat %zero : tensor<64x64xf32>
      %sums = scf.for %at = %c0 to %c128 step %c64 iter_args(%partial = %zeros) -> tensor<64x64xf32> {
        %free = tile.acquire %ring : !ring
        tile.copy %lhs[%m, %at] until [%end any, %c128 none] to %as[%free] of %ring : !ring
            {multiple = 8 : i32, shape = array<i64: 64, 64>, shift = 0 : i32} : !matrix, !stages
        tile.copy %lhs[%at, %n] until [%c128 none, %c128 none] to %bs[%free] of %ring : !ring
            {multiple = 8 : i32, shape = array<i64: 64, 64>, shift = 0 : i32} : !matrix, !stages
        tile.commit %ring bytes 16384 : !ring
        %full = tile.wait %ring : !ring
        %next = tile.shared_dot %as, %bs[%full], %partial : !stages, !stages -> tensor<64x64xf32>
        tile.release %ring : !ring
        scf.yield %next : tensor<64x64xf32>
      }
      %rounded = arith.truncf %sums : tensor<64x64xf32> to tensor<64x64xbf16>
      tile.store %rounded, %result[%m, %n] until [%end zero, %c128 zero] {multiple = 8 : i32} : tensor<64x64xbf16>, !matrix
    }
  }
  return %y : !tensor
}
