// DEFINE: %{passes} = --gg-select-config=target=sm_90a --gg-tile --gg-mask --gg-elide-padding --gg-schedule --gg-stage-loads
// RUN: gg-opt %s %{passes} --gg-specialize-warps --gg-defer-stores | FileCheck %s
// RUN: not gg-opt %s %{passes} --gg-defer-stores 2>&1 | FileCheck %s --check-prefix=EARLY

// EARLY: has no consumer to defer it; run --gg-specialize-warps first

!x = tensor<?x256xbf16>
!w = tensor<8x256x512xbf16>
!y = tensor<?x512xbf16>

// Only the wide version of the K loop stores. What is left follows it, and the last tile the loop.
// CHECK-LABEL: @training
// CHECK: ^bb0({{.*}}%[[HELD:[a-z0-9]+]]: tensor<256x128xbf16>
// CHECK: tile.shared_dot {{.*}} -> tensor<128x128xf32>
// CHECK-NOT: tile.store
// CHECK: tile.shared_dot {{.*}} -> tensor<256x128xf32>
// CHECK: tile.store_box %{{.*}} of %[[HELD]],
// CHECK: tile.await_dots pending 0
// CHECK: tile.store_box %{{.*}} of %[[HELD]],
// CHECK: %[[NEXT:.*]] = tile.hold
// CHECK: scf.yield {{.*}}, %[[NEXT]] :
// CHECK: tile.store_box
// CHECK-NOT: tile.store
// CHECK: tile.role "producer"
func.func @training(%x: !x, %w: !w, %offs: tensor<8xi32>) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> {config = {width_step = 128}} : !x, !w -> !y
  return %y : !y
}

// CHECK-LABEL: @decode
// CHECK-NOT: tile.hold
// CHECK: tile.store %
// CHECK-NOT: tile.store_box
func.func @decode(%x: !x, %w: !w, %offs: tensor<8xi32>) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> {expected_rows = 8} : !x, !w -> !y
  return %y : !y
}
