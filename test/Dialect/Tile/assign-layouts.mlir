// RUN: gg-opt %s --gg-assign-layouts | FileCheck %s --implicit-check-not=config --implicit-check-not=tile.work
// RUN: sed 's/, exchange = 32//' %s | gg-opt --gg-assign-layouts \
// RUN:   | FileCheck %s --check-prefix=DIRECT --implicit-check-not=tile.exchange

#config = #tile.config<target = "sm_80", instruction = "mma_16x8x16", copy = "async",
                       tile_m = 64, tile_n = 64, tile_k = 64, teams_m = 2, width_step = 32, stages = 2, exchange = 32>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!stages = !tile.shared<2x64x64xbf16, swizzled row_major>

// CHECK: #runs = #tile.runs<axis = 0, chunk = 32>
// CHECK: #sums = #tile.sums<tile_m = 64, tile_n = 64, instruction = "mma_16x8x16", teams_m = 2>
// CHECK: launch = #tile.launch<target = "sm_80", warps = 2, reach = 64>
// CHECK: %[[BUFFER:.*]] = tile.shared {overlay} : !tile.shared<1x32x64xf32, padded row_major>
// CHECK: tile.shared_dot {{.*}} -> tensor<64x64xf32, #sums>
// CHECK: %[[RUNS:.*]] = tile.exchange %{{.*}} through %[[BUFFER]]
// CHECK: arith.truncf %[[RUNS]] : tensor<64x64xf32, #runs> to tensor<64x64xbf16, #runs>

// DIRECT: tile.store {{.*}} : tensor<64x64xbf16, #sums>
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %as = tile.shared : !stages
    %bs = tile.shared : !stages
    tile.work(%c0, %c0, %c0, %c0, %c64, %c64) paired n {
    ^bb0(%group: index, %m: index, %n: index, %k: index, %end: index, %width: index):
      %zero = arith.constant 0.0 : f32
      %zeros = tile.splat %zero : tensor<64x64xf32>
      %sums = scf.for %at = %c0 to %c128 step %c64 iter_args(%partial = %zeros) -> tensor<64x64xf32> {
        %next = tile.shared_dot %as, %bs[%c0], %partial : !stages, !stages -> tensor<64x64xf32>
        scf.yield %next : tensor<64x64xf32>
      }
      %rounded = arith.truncf %sums : tensor<64x64xf32> to tensor<64x64xbf16>
      tile.store %rounded, %result[%m, %n] until [%end zero, %c128 zero] {multiple = 8 : i32} : tensor<64x64xbf16>, !matrix
    }
  }
  return %y : !tensor
}
