// RUN: gg-opt %s --gg-mask | FileCheck %s --implicit-check-not=memref.subview

#config = #tile.config<target = "cpu", tile_m = 16, tile_n = 16, tile_k = 16, width_step = 8, shorten = true>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!slice = memref<?x?xbf16, strided<[?, 1], offset: ?>, #tile.global<16>>

// A size of `min(limit - start, tile)` gives back its limit. Any other ends where it says.
// CHECK: %[[ROWS:.*]] = memref.dim
// CHECK: %[[END:.*]] = arith.constant 16 : index
// CHECK: %[[TILE:.*]] = tile.load %lhs[%c16, %c4] until [%[[ROWS]] zero, %[[END]] zero] {multiple = 4
// CHECK: tile.store %[[TILE]], %result[%c16, %c4] until [%[[ROWS]] zero,
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c12 = arith.constant 12 : index
    %c16 = arith.constant 16 : index
    %rows = memref.dim %lhs, %c0 : !matrix
    %left = arith.subi %rows, %c16 : index
    %size = arith.minsi %left, %c16 : index
    %from = memref.subview %lhs[%c16, %c4] [%size, %c12] [1, 1] : !matrix to !slice
    %tile = tile.pad %from : !slice to tensor<16x16xbf16>
    %to = memref.subview %result[%c16, %c4] [%size, %c12] [1, 1] : !matrix to !slice
    tile.crop %tile into %to : tensor<16x16xbf16> to !slice
  }
  return %y : !tensor
}
