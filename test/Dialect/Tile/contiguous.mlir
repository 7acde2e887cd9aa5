// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile | FileCheck %s --check-prefix=TILE
// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile --gg-mask --gg-elide-padding --gg-schedule \
// RUN:   --gg-stage-loads | FileCheck %s --check-prefix=STAGE --implicit-check-not=tile.trim
// RUN: gg-opt %s --gg-select-config=target=sm_80 --gg-tile \
// RUN:   | FileCheck %s --check-prefix=OTHER --implicit-check-not=tile.trim --implicit-check-not=skip

// A ragged dimension that is contiguous. Only bulk copies need tiles that start before their group.
// OTHER-COUNT-2: tile.crop
#turned = #grouped_mm.layout<column_major>
!ends = tensor<4xi32>

// TILE-LABEL:  @tokens
// TILE:        tile.for_tiles {{.*}}align = 8
// TILE:        tile.crop {{.*}} skip %{{.*}} along m
// STAGE-LABEL: @tokens
// STAGE:       tile.store {{.*}} skip %{{.*}} along m
func.func @tokens(%x: tensor<4096x256xbf16, #turned>, %w: tensor<4x256x256xbf16>, %o: !ends)
    -> tensor<4096x256xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %o : !ends
      : tensor<4096x256xbf16, #turned>, tensor<4x256x256xbf16> -> tensor<4096x256xbf16>
  return %y : tensor<4096x256xbf16>
}

// TILE-LABEL:  @sums
// TILE:        %[[A:.*]] = tile.trim %{{.*}} from %[[FIRST:.*]] to %[[END:[^ ]*]]
// TILE-NEXT:   %[[B:.*]] = tile.trim %{{.*}} from %[[FIRST]] to %[[END]]
// TILE-NEXT:   tile.dot %[[A]], %[[B]]
// STAGE-LABEL: @sums
// STAGE:       %[[FULL:.*]] = tile.wait
// STAGE:       tile.clear %{{.*}}[%[[FULL]]] outside
// STAGE-NEXT:  tile.shared_dot
func.func @sums(%dy: tensor<256x4096xbf16>, %x: tensor<4096x256xbf16>, %o: !ends) -> tensor<4x256x256xbf16> {
  %y = grouped_mm.matmul %dy, %x offsets %o : !ends
      : tensor<256x4096xbf16>, tensor<4096x256xbf16> -> tensor<4x256x256xbf16>
  return %y : tensor<4x256x256xbf16>
}
