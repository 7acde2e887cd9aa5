// RUN: gg-opt %s --gg-defer-stores | FileCheck %s --implicit-check-not='tile.store %'
// RUN: sed 's/, defer = true//' %s | gg-opt --gg-defer-stores | FileCheck %s --check-prefix=NOW

#config = #tile.config<target = "sm_90a", instruction = "wgmma_64x8x16", swap = true, copy = "bulk",
                       tile_m = 64, tile_n = 64, tile_k = 64, width_step = 64, stages = 2,
                       store_buffers = 2, defer = true>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!stages = !tile.shared<2x64x64xbf16, swizzled row_major>
!queue = !tile.ring<slots = 4, consumers = 4, words = 3>

// NOW-NOT: tile.hold
// NOW: tile.store %

// CHECK: ^bb0({{.*}}%[[HELD:[a-z0-9]+]]: tensor<64x64xbf16>
// CHECK: tile.shared_dot
// CHECK: tile.store_box %{{.*}} of %[[HELD]],
// CHECK: tile.store_box %{{.*}} of %[[HELD]],
// CHECK: %[[NEXT:.*]] = tile.hold
// CHECK: scf.yield {{.*}}, %[[NEXT]] :
// CHECK: tile.store_box
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %as = tile.shared : !stages
    %bs = tile.shared : !stages
    %queue = tile.ring : !queue
    tile.roles {
      tile.role "consumer" warps 0 to 4 {
        %last:3 = scf.while : () -> (index, index, index) {
          %tile:3 = tile.receive %queue : !queue -> index, index, index
          %more = arith.cmpi sgt, %tile#2, %c0 : index
          scf.condition(%more) %tile#0, %tile#1, %tile#2 : index, index, index
        } do {
        ^bb0(%m: index, %n: index, %end: index):
          %zero = arith.constant 0.0 : f32
          %zeros = tile.splat %zero : tensor<64x64xf32>
          %sums = scf.for %at = %c0 to %c128 step %c64 iter_args(%partial = %zeros) -> tensor<64x64xf32> {
            %next = tile.shared_dot %as, %bs[%c0], %partial : !stages, !stages -> tensor<64x64xf32>
            scf.yield %next : tensor<64x64xf32>
          }
          %rounded = arith.truncf %sums : tensor<64x64xf32> to tensor<64x64xbf16>
          tile.store %rounded, %result[%m, %n] until [%end zero, %c128 zero] {multiple = 8 : i32} : tensor<64x64xbf16>, !matrix
          scf.yield
        }
      }
      tile.role "producer" warps 4 to 8 {
        tile.send %queue(%c0, %c0, %c0) : !queue
      }
    }
  }
  return %y : !tensor
}
