// RUN: gg-opt %s --gg-stage-loads | FileCheck %s --implicit-check-not=tile.load
// RUN: sed 's/stages = 2/stages = 32/' %s | not gg-opt --gg-stage-loads 2>&1 | FileCheck %s --check-prefix=DEEP

#config = #tile.config<target = "sm_90a", instruction = "wgmma_64x8x16", swap = true, copy = "bulk",
                       tile_m = 64, tile_n = 64, tile_k = 64, width_step = 64, stages = 2>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

// DEEP: the stages must fit the target's shared memory

// CHECK: !ring = !tile.ring<slots = 2, consumers = 4>
// CHECK: %[[A:.*]] = tile.shared : !tile.shared<2x64x64xbf16, swizzled row_major>
// CHECK: %[[B:.*]] = tile.shared : !tile.shared<2x64x64xbf16, swizzled row_major>
// CHECK: %[[FREE:.*]] = tile.acquire
// CHECK-NEXT: tile.copy %lhs[%m, {{.*}} to %[[A]][%[[FREE]]]
// CHECK-NEXT: tile.copy %lhs[{{.*}}, %n] {{.*}} to %[[B]][%[[FREE]]]
// CHECK-NEXT: tile.commit %{{.*}} bytes 16384
// CHECK-NEXT: %[[FULL:.*]] = tile.wait
// CHECK-NEXT: tile.shared_dot %[[A]], %[[B]][%[[FULL]]]
// CHECK-NEXT: tile.release
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    tile.work(%c0, %c0, %c0, %c0, %c64, %c64) paired n {
    ^bb0(%group: index, %m: index, %n: index, %k: index, %end: index, %width: index):
      %zero = arith.constant 0.0 : f32
      %zeros = tile.splat %zero : tensor<64x64xf32>
      %sums = scf.for %at = %c0 to %c128 step %c64 iter_args(%partial = %zeros) -> tensor<64x64xf32> {
        %a = tile.load %lhs[%m, %at] until [%end zero, %c128 zero] {multiple = 8 : i32} : !matrix -> tensor<64x64xbf16>
        %b = tile.load %lhs[%at, %n] until [%c128 zero, %c128 zero] {multiple = 8 : i32} : !matrix -> tensor<64x64xbf16>
        %next = tile.dot %a, %b, %partial : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
        scf.yield %next : tensor<64x64xf32>
      }
      %rounded = arith.truncf %sums : tensor<64x64xf32> to tensor<64x64xbf16>
      tile.store %rounded, %result[%m, %n] until [%end zero, %c128 zero] {multiple = 8 : i32} : tensor<64x64xbf16>, !matrix
    }
  }
  return %y : !tensor
}
