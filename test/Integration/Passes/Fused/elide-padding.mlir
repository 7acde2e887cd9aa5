// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile --gg-mask --gg-elide-padding | FileCheck %s

!x = tensor<?x64xbf16>
!ends = tensor<4xi32>

// CHECK-LABEL: @whole_halves
// CHECK-COUNT-2: tile.load %rhs{{.*}} until [%c64 none, %{{.*}} none]
func.func @whole_halves(%x: !x, %w: tensor<4x64x128xbf16>, %ends: !ends) -> !x {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends {config = {tile_m = 16, tile_n = 128}}
      : !x, tensor<4x64x128xbf16> -> tensor<?x128xf32>
  %z = grouped_mm.epilogue (%y) as [concatenated] to [element] : (tensor<?x128xf32>) -> !x {
  ^bb0(%gate: f32, %up: f32):
    grouped_mm.yield %up
  }
  return %z : !x
}

// The second half ends on a multiple of the tile's 64 columns, but does not start on one.
// CHECK-LABEL: @partial_halves
// CHECK-COUNT-2: tile.load %rhs{{.*}} until [%c64 none, %{{.*}} any]
// CHECK: tile.store {{.*}} until [%end zero, %c96{{.*}} zero]
func.func @partial_halves(%x: !x, %w: tensor<4x64x192xbf16>, %ends: !ends) -> tensor<?x96xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends {config = {tile_m = 16, tile_n = 128}}
      : !x, tensor<4x64x192xbf16> -> tensor<?x192xf32>
  %z = grouped_mm.epilogue (%y) as [concatenated] to [element] : (tensor<?x192xf32>) -> tensor<?x96xbf16> {
  ^bb0(%gate: f32, %up: f32):
    grouped_mm.yield %up
  }
  return %z : tensor<?x96xbf16>
}

// Gathered rows that are contracted must be zero past the group's end.
// CHECK-LABEL: @gather_along_k
// CHECK: %[[SORTED:.*]] = tile.indexed
// CHECK: tile.load %[[SORTED]]{{.*}} until [%end zero, %{{.*}} none]
// CHECK: tile.dot {{.*}} depth
!dy = tensor<64x?xbf16, #grouped_mm.layout<column_major>>
func.func @gather_along_k(%dy: !dy, %x: !x, %tokens: tensor<?xi32>, %ends: !ends) -> tensor<4x64x64xbf16> {
  %sorted = grouped_mm.gather %x[%tokens] dim 0 : !x, tensor<?xi32> -> !x
  %dw = grouped_mm.matmul %dy, %sorted offsets %ends : !ends : !dy, !x -> tensor<4x64x64xbf16>
  return %dw : tensor<4x64x64xbf16>
}
