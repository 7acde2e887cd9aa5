// RUN: gg-opt %s --gg-select-config=target=sm_90a | FileCheck %s

// Where pins do not go with the compiler's other choices, those give way.
!ends = tensor<4xi32>
!dy = tensor<256x4096xbf16, #grouped_mm.layout<column_major>>

// CHECK-LABEL: @deep
// CHECK:       shorten = false, {{.*}} tile_k = 128
func.func @deep(%dy: !dy, %x: tensor<4096x256xbf16>, %o: !ends) -> tensor<4x256x256xbf16> {
  %y = grouped_mm.matmul %dy, %x offsets %o : !ends {config = {tile_k = 128}}
      : !dy, tensor<4096x256xbf16> -> tensor<4x256x256xbf16>
  return %y : tensor<4x256x256xbf16>
}

// CHECK-LABEL: @uneven_boxes
// CHECK:       store_buffers = 0 {{.*}} tile_m = 48
!turned = tensor<4096x256xf32, #grouped_mm.layout<column_major>>
func.func @uneven_boxes(%x: tensor<4096x256xbf16>, %w: tensor<4x256x256xbf16>, %o: !ends) -> !turned {
  %y = grouped_mm.matmul %x, %w offsets %o : !ends {config = {tile_m = 48}}
      : tensor<4096x256xbf16>, tensor<4x256x256xbf16> -> !turned
  return %y : !turned
}
