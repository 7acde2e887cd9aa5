// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile --gg-mask --gg-elide-padding | FileCheck %s

// CHECK-LABEL: @forward
// CHECK: tile.for_tiles {{.*}} cut even step 128
// CHECK: %[[STEPS:.*]] = arith.divui %width
// CHECK: scf.index_switch %[[STEPS]]
// CHECK: case 1
// CHECK:   tile.load %lhs{{.*}} until [%end any, %c256 none] {{.*}} -> tensor<128x64xbf16>
// CHECK:   tile.load %rhs{{.*}} until [%c256 none, %c512 none] {{.*}} -> tensor<64x128xbf16>
// CHECK:   tile.widen {{.*}} tensor<128x128xf32> to tensor<256x128xf32>
// CHECK: default
// CHECK:   tile.load %lhs{{.*}} -> tensor<256x64xbf16>
// CHECK: tile.store {{.*}} until [%end zero, %c512 none]
func.func @forward(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
      {config = {width_step = 128}}
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}

// A contracted dimension keeps its zeros.
// CHECK-LABEL: @weight_gradient
// CHECK-NOT: scf.index_switch
// CHECK: scf.for %[[K:[a-z0-9]*]] =
// CHECK: tile.load %lhs{{.*}} until [%c256 none, %end zero]
// CHECK: tile.load %rhs{{.*}} until [%end zero, %c512 none]
// CHECK: %[[LEFT:.*]] = arith.subi %end, %[[K]]
// CHECK: tile.dot {{.*}} depth %[[LEFT]]
!transposed = tensor<256x?xbf16, #grouped_mm.layout<column_major>>
func.func @weight_gradient(%x: !transposed, %dy: tensor<?x512xbf16>, %offs: tensor<8xi32>) -> tensor<8x256x512xbf16> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<8xi32>
      : !transposed, tensor<?x512xbf16> -> tensor<8x256x512xbf16>
  return %dw : tensor<8x256x512xbf16>
}

// CHECK-LABEL: @whole_tiles
// CHECK-NOT: scf.index_switch
// CHECK: tile.load %lhs{{.*}} until [%end none, %c64 none]
// CHECK: tile.store {{.*}} until [%end none, %c256 none]
func.func @whole_tiles(%x: tensor<768x64xbf16>, %w: tensor<2x64x256xbf16>) -> tensor<768x256xbf16> {
  %y = grouped_mm.matmul %x, %w offsets [256, 768] : tensor<768x64xbf16>, tensor<2x64x256xbf16> -> tensor<768x256xbf16>
  return %y : tensor<768x256xbf16>
}

// Three tiles divide 384 columns, but the fourth block of two pairs starts past them.
// CHECK-LABEL: @odd_pair
// CHECK: tile.load %rhs{{.*}} until [%c72 zero, %c384 any]
// CHECK: tile.store {{.*}} until [%end none, %c384 zero]
func.func @odd_pair(%x: tensor<256x72xbf16>, %w: tensor<1x72x384xbf16>) -> tensor<256x384xbf16> {
  %y = grouped_mm.matmul %x, %w offsets [256] {config = {cluster = 2}}
      : tensor<256x72xbf16>, tensor<1x72x384xbf16> -> tensor<256x384xbf16>
  return %y : tensor<256x384xbf16>
}
