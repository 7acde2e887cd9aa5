// What these schedules compute is tested in test/Unit/ScheduleTest.cpp.

// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile --gg-mask --gg-schedule \
// RUN:   | FileCheck %s --implicit-check-not=tile.for_tiles --implicit-check-not=tile.check
// RUN: gg-opt %s --gg-tile --gg-mask --gg-schedule | FileCheck %s --check-prefix=CPU

// CPU-NOT: tile.shuffle
// CPU: tile.work
// CPU-NOT: tile.shuffle

// CHECK-LABEL: @forward
// CHECK: tile.first_lane
// CHECK: tile.report
// CHECK: tile.id blocks
// CHECK: scf.for %{{.*}} = %{{.*}} to %c8 step %c32
// CHECK:   memref.load %offsets
// CHECK-COUNT-6: tile.shuffle
// CHECK:   scf.while
// CHECK:     tile.first_lane
// CHECK:     tile.work({{.*}}) paired n
// CHECK:       tile.dot
func.func @forward(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}

// CHECK-LABEL: @weight_gradient
// CHECK: tile.id blocks
// CHECK: scf.for %{{.*}} = %{{.*}} to %c3{{[_0-9]*}} step %c1
// CHECK:   scf.for %{{.*}} = %{{.*}} to %c8 step %c32
// CHECK:     tile.work({{.*}}) paired m
!transposed = tensor<256x?xbf16, #grouped_mm.layout<column_major>>
func.func @weight_gradient(%x: !transposed, %dy: tensor<?x512xbf16>, %offs: tensor<8xi32>) -> tensor<8x256x512xbf16> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<8xi32>
      {config = {rounds = 3}}
      : !transposed, tensor<?x512xbf16> -> tensor<8x256x512xbf16>
  return %dw : tensor<8x256x512xbf16>
}
