// DEFINE: %{passes} = --gg-tile --gg-mask --gg-elide-padding --gg-schedule --gg-vectorize
// RUN: gg-opt %s %{passes} | FileCheck %s --implicit-check-not=tile.dot --implicit-check-not=tile.load
// RUN: gg-opt %s --gg-select-config=target=sm_80 %{passes} | FileCheck %s --check-prefix=GPU

// CHECK: tile.kernel{{.*}} shared_bytes =
// CHECK: tile.global_load %lhs{{.*}} -> vector<8xbf16>
// Rows past the group's end may hold anything, so they hold NaN.
// CHECK: %[[NAN:.*]] = arith.constant dense<0x7FC00000> : vector<8xf32>
// CHECK: %[[FILLER:.*]] = arith.select %{{.*}}%[[NAN]]
// CHECK: tile.shared_store %[[FILLER]]
// CHECK-COUNT-12: vector.fma {{.*}} : vector<8xf32>
// CHECK: arith.truncf {{.*}} to vector<8xbf16>
// CHECK: tile.global_store {{.*}} : vector<8xbf16>

// GPU: tile.dot
func.func @forward(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}
