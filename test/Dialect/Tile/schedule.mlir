// What schedules compute is tested in test/Unit/ScheduleTest.cpp.

// RUN: gg-opt %s --gg-schedule | FileCheck %s --implicit-check-not=tile.for_tiles --implicit-check-not=tile.check

#config = #tile.config<target = "sm_80", instruction = "mma_16x8x16", copy = "async",
                       tile_m = 64, tile_n = 64, tile_k = 64, teams_m = 2, width_step = 32, stages = 2>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

// CHECK: tile.first_lane
// CHECK: tile.report
// CHECK: tile.id blocks
// CHECK: scf.for
// CHECK:   tile.shuffle
// CHECK:   scf.while
// CHECK:     tile.first_lane
// CHECK:     tile.work({{.*}}) paired n
// CHECK:       tile.publish
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c2 = arith.constant 2 : index
    %c128 = arith.constant 128 : index
    %rows = memref.dim %lhs, %c0 : !matrix
    %offsets = tile.table [70, 90] : memref<2xi32>
    %ok = tile.check %offsets within %rows : memref<2xi32>
    scf.if %ok {
      tile.for_tiles %c2 x %rows x %c128 ragged m by %offsets : memref<2xi32> {
      ^bb0(%group: index, %m: index, %n: index, %k: index, %end: index, %width: index):
        tile.publish
      }
    }
  }
  return %y : !tensor
}
