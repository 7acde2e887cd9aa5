// A pass that comes too early says which must run first.

// DEFINE: %{tile} = not gg-opt %s --gg-select-config=target=sm_90a --gg-tile
// RUN: %{tile} --gg-stage-loads 2>&1 | FileCheck %s --check-prefix=SCHEDULE
// RUN: %{tile} --gg-assign-layouts 2>&1 | FileCheck %s --check-prefix=SCHEDULE
// RUN: %{tile} --gg-mask --gg-schedule --gg-specialize-warps 2>&1 | FileCheck %s --check-prefix=STAGE
// RUN: %{tile} --gg-mask --gg-schedule --gg-assign-layouts 2>&1 | FileCheck %s --check-prefix=STAGE
// RUN: %{tile} --gg-distribute 2>&1 | FileCheck %s --check-prefix=LAYOUTS
// RUN: %{tile} --gg-convert-tile-to-nvvm 2>&1 | FileCheck %s --check-prefix=DISTRIBUTE

// SCHEDULE: error: {{.*}} run --gg-mask and --gg-schedule first
// STAGE: error: {{.*}} run {{.*}}--gg-stage-loads
// LAYOUTS: error: {{.*}} run --gg-assign-layouts and --gg-allocate-shared first
// DISTRIBUTE: error: {{.*}} run --gg-distribute
func.func @forward(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}
