// DEFINE: %{passes} = --gg-tile --gg-mask --gg-elide-padding --gg-schedule --gg-stage-loads
// RUN: gg-opt %s --gg-select-config=target=sm_90a %{passes} | FileCheck %s --implicit-check-not=tile.load
// RUN: gg-opt %s --gg-select-config=target=gfx942 %{passes} | FileCheck %s --check-prefix=TURNED
// RUN: gg-opt %s %{passes} | FileCheck %s --check-prefix=CPU --implicit-check-not=tile.ring

// CHECK: !ring = !tile.ring<slots = 4, consumers = 8, blocks = 2>
// CHECK: %[[A:.*]] = tile.shared : !tile.shared<4x128x64xbf16, swizzled column_major>
// CHECK: %[[B:.*]] = tile.shared : !tile.shared<4x64x256xbf16, swizzled row_major>
// CHECK: %[[RING:.*]] = tile.ring
// CHECK: %[[FREE:.*]] = tile.acquire %[[RING]]
// CHECK: tile.copy %lhs{{.*}} to %[[A]][%[[FREE]]] of %[[RING]] : !ring {multiple
// CHECK: tile.copy %rhs{{.*}} to %[[B]][%[[FREE]]] of %[[RING]] : !ring {multicast
// CHECK: tile.commit %[[RING]] bytes 49152
// CHECK: %[[FULL:.*]] = tile.wait %[[RING]]
// CHECK: tile.shared_dot %[[A]], %[[B]][%[[FULL]]]
// CHECK: tile.release %[[RING]]

// Through registers, k becomes the contiguous dimension of both tiles.
// TURNED: tile.shared : !tile.shared<{{.*}}, spread row_major>
// TURNED: tile.shared : !tile.shared<{{.*}}, spread column_major>

// CPU: tile.dot
!transposed = tensor<256x?xbf16, #grouped_mm.layout<column_major>>
func.func @weight_gradient(%x: !transposed, %dy: tensor<?x512xbf16>, %offs: tensor<8xi32>) -> tensor<8x256x512xbf16> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<8xi32>
      : !transposed, tensor<?x512xbf16> -> tensor<8x256x512xbf16>
  return %dw : tensor<8x256x512xbf16>
}
