// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile --gg-mask | FileCheck %s
// RUN: sed 's/{config = {}}/{config = {store_buffers = 1}}/' %s \
// RUN:   | gg-opt --gg-select-config=target=sm_90a --gg-tile --gg-mask | FileCheck %s --check-prefix=NARROW

// The store adds f32 and rounds. Without room for a box of f32, the old sums are loaded as a tile.
// CHECK-NOT: tile.load %result
// CHECK:     tile.store {{.*}} {add, {{.*}} : tensor<{{.*}}xf32>, {{.*}}
// NARROW:    tile.load %result
// NARROW:    tile.store {{.*}} : tensor<{{.*}}xbf16>
!w = tensor<4x256x256xbf16>
!dy = tensor<256x4096xbf16, #grouped_mm.layout<column_major>>
func.func @f(%dy: !dy, %x: tensor<4096x256xbf16>, %o: tensor<4xi32>, %old: !w) -> !w {
  %y = grouped_mm.matmul %dy, %x offsets %o : tensor<4xi32> accumulate %old : !w {config = {}}
      : !dy, tensor<4096x256xbf16> -> !w
  return %y : !w
}
