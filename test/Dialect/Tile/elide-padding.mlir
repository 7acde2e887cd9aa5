// RUN: gg-opt %s --gg-elide-padding | FileCheck %s

#config = #tile.config<target = "cpu", tile_m = 16, tile_n = 16, tile_k = 16, width_step = 8, shorten = true>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

// The rows are not contracted, and the tile divides 128. The store keeps its bound on the rows.
// CHECK: tile.for_tiles {{.*}} step 8
// CHECK: scf.index_switch
// CHECK: case 1
// CHECK:   tile.load %lhs{{.*}} until [%end any, %c128 none] {{.*}} -> tensor<8x16xbf16>
// CHECK:   tile.load %lhs{{.*}} until [%c128 none, %c128 none] {{.*}} -> tensor<16x16xbf16>
// CHECK-NOT: depth
// CHECK:   tile.widen {{.*}} tensor<8x16xf32> to tensor<16x16xf32>
// CHECK: default
// CHECK:   tile.load %lhs{{.*}} until [%end any, %c128 none] {{.*}} -> tensor<16x16xbf16>
// CHECK: tile.store {{.*}} until [%end zero, %c128 none]
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, config = #config} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c16 = arith.constant 16 : index
    %c128 = arith.constant 128 : index
    %rows = memref.dim %lhs, %c0 : !matrix
    tile.for_tiles %c1 x %rows x %c128 ragged m {
    ^bb0(%group: index, %m: index, %n: index, %k: index, %end: index, %width: index):
      %zero = arith.constant 0.0 : f32
      %zeros = tile.splat %zero : tensor<16x16xf32>
      %sums = scf.for %at = %c0 to %c128 step %c16 iter_args(%partial = %zeros) -> tensor<16x16xf32> {
        %a = tile.load %lhs[%m, %at] until [%end zero, %c128 zero] {multiple = 8 : i32} : !matrix -> tensor<16x16xbf16>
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
