// RUN: gg-opt %s --gg-select-config=target=sm_90a | FileCheck %s
// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-select-config | FileCheck %s
// RUN: gg-opt %s --gg-select-config | FileCheck %s --check-prefix=DEFAULT
// RUN: not gg-opt %s --gg-select-config=target=sm_1 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// DEFAULT: target = "cpu"
// UNKNOWN: unknown target 'sm_1'; the targets are cpu, sm_80,

!x = tensor<?x256xbf16>
!w = tensor<8x256x512xbf16>
!y = tensor<?x512xbf16>

// CHECK-LABEL: @training
// CHECK: cluster = 2 : i64, copy = "bulk", defer = {{[a-z]+}}, evict_result = false, evict_weights = false, exchange = 0 : i64, instruction = "wgmma_64x8x16"
// CHECK-SAME: stages = 4 {{.*}} swap = true, target = "sm_90a"
// CHECK-SAME: tile_m = 256 : i64, tile_n = 128 : i64, width_step = 16
func.func @training(%x: !x, %w: !w, %offs: tensor<8xi32>) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> : !x, !w -> !y
  return %y : !y
}

// CHECK-LABEL: @decode
// CHECK: cluster = 1 : i64, copy = "bulk", defer = {{[a-z]+}}, evict_result = false, evict_weights = true, exchange = 0 : i64, instruction = "wgmma_64x8x16"
// CHECK-SAME: tile_m = 32
func.func @decode(%x: !x, %w: !w, %offs: tensor<8xi32>) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> {expected_rows = 16} : !x, !w -> !y
  return %y : !y
}

// A pinned value wins, and later choices follow from it.
// CHECK-LABEL: @pinned
// CHECK: stages = 6 {{.*}} tile_m = 128
func.func @pinned(%x: !x, %w: !w, %offs: tensor<8xi32>) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> {config = {tile_m = 128}} : !x, !w -> !y
  return %y : !y
}

// Bulk copies cannot start at any address.
// CHECK-LABEL: @misaligned
// CHECK: copy = "async", exchange = 0 : i64, instruction = "mma_16x8x16"
!narrow = tensor<?x256xbf16, #grouped_mm.layout<row_major, align = 2>>
func.func @misaligned(%x: !narrow, %w: !w, %offs: tensor<8xi32>) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> : !narrow, !w -> !y
  return %y : !y
}

// 576 features are three tiles of 192, but four and a half of 128.
// CHECK-LABEL: @square
// CHECK: cluster = 1 {{.*}} teams_n = 3 {{.*}} tile_m = 192 : i64, tile_n = 192
func.func @square(%x: !x, %w: tensor<8x256x576xbf16>, %offs: tensor<8xi32>) -> tensor<?x576xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> : !x, tensor<8x256x576xbf16> -> tensor<?x576xbf16>
  return %y : tensor<?x576xbf16>
}

// Reading 16-bit weights bounds a call up to 160 rows a group. A long sum takes a fifth stage.
!long = tensor<?x4096xbf16>
!deep = tensor<8x4096x512xbf16, #grouped_mm.layout<column_major>>
// CHECK-LABEL: @prefill
// CHECK: cluster = 1 {{.*}} rounds = 2 {{.*}} stages = 5 : i64, store_buffers = 1 {{.*}} tile_m = 192
// CHECK: cluster = 2 {{.*}} rounds = 3 {{.*}} stages = 4 : i64, store_buffers = 2 {{.*}} tile_m = 256
// CHECK: cluster = 1 {{.*}} rounds = 1 {{.*}} stages = 4 : i64, store_buffers = 2 {{.*}} tile_m = 256
func.func @prefill(%x: !long, %w: !deep, %short: !x, %flat: !w, %offs: tensor<8xi32>) -> (!y, !y, !y) {
  %last = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> {expected_rows = 1280} : !long, !deep -> !y
  %past = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> {expected_rows = 1281} : !long, !deep -> !y
  %brief = grouped_mm.matmul %short, %flat offsets %offs : tensor<8xi32> {expected_rows = 1280} : !x, !w -> !y
  return %last, %past, %brief : !y, !y, !y
}

// CHECK-LABEL: @short_weight_gradient
// CHECK: band = 64 {{.*}} evict_result = true, {{.*}} rounds = 8 {{.*}} stages = 3 : i64, store_buffers = 4
!turned = tensor<256x?xbf16, #grouped_mm.layout<column_major>>
func.func @short_weight_gradient(%x: !turned, %dy: !y, %offs: tensor<8xi32>) -> !w {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<8xi32> {expected_rows = 1024} : !turned, !y -> !w
  return %dw : !w
}

// Pins that do not go with the tile for so few rows get that for more.
// CHECK-LABEL: @partly_pinned
// CHECK: tile_m = 256 : i64, tile_n = 128 : i64, width_step = 128
// CHECK: stages = 4 : i64, store_buffers = 2
// CHECK: teams_n = 3 {{.*}} tile_n = 192
!odd = tensor<8x256x576xbf16>
func.func @partly_pinned(%x: !long, %w: !deep, %t: !turned, %dy: !y, %short: !x, %odd: !odd,
                         %offs: tensor<8xi32>) -> (!y, !w, tensor<?x576xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32>
      {expected_rows = 512, config = {target = "sm_90a", width_step = 128}} : !long, !deep -> !y
  %dw = grouped_mm.matmul %t, %dy offsets %offs : tensor<8xi32>
      {expected_rows = 512, config = {target = "sm_90a", stages = 4}} : !turned, !y -> !w
  %z = grouped_mm.matmul %short, %odd offsets %offs : tensor<8xi32>
      {expected_rows = 1024, config = {target = "sm_90a", teams_n = 3}} : !x, !odd -> tensor<?x576xbf16>
  return %y, %dw, %z : !y, !w, tensor<?x576xbf16>
}
