// RUN: gg-opt %s --gg-prefetch | FileCheck %s --implicit-check-not=tile.ring
// RUN: sed 's/copy = "async"/copy = "registers"/' %s | gg-opt --gg-prefetch \
// RUN:   | FileCheck %s --check-prefix=REGISTERS --implicit-check-not=tile.copy

#config = #tile.config<target = "sm_80", instruction = "mma_16x8x16", copy = "async",
                       tile_m = 64, tile_n = 64, tile_k = 64, teams_m = 2, width_step = 32, stages = 2>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!stages = !tile.shared<2x64x64xbf16, swizzled row_major>
!ring = !tile.ring<slots = 2, consumers = 2>

// CHECK-COUNT-2: tile.copy
// CHECK: tile.commit_copies
// CHECK: scf.for
// CHECK:   tile.await_copies pending 0
// CHECK:   tile.barrier
// CHECK-COUNT-2: tile.copy
// CHECK:   tile.commit_copies
// CHECK:   tile.shared_dot

// REGISTERS-COUNT-2: tile.put
// REGISTERS: scf.for
// REGISTERS:   %[[A:.*]] = tile.fetch
// REGISTERS:   %[[B:.*]] = tile.fetch
// REGISTERS:   tile.barrier
// REGISTERS:   tile.shared_dot
// REGISTERS:   tile.put %[[A]]
// REGISTERS:   tile.put %[[B]]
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
