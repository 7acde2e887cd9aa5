// Small problems never choose CDNA's largest tile, so it is pinned here. The counts reach each of its
// eight widths, and two tiles in one group.

// DEFINE: %{run} = gg-run %s --emulate --counts=20,64,65,0,128,130,190,200,256,300
// RUN: %{run} --entry=input_gradient --target=gfx942 | FileCheck %s
// RUN: %{run} --entry=weight_gradient --target=gfx942 | FileCheck %s
// RUN: env GG_EMULATE_ORDER=1 %{run} --entry=input_gradient --target=gfx950 | FileCheck %s
// RUN: env GG_EMULATE_ORDER=2 %{run} --entry=weight_gradient --target=gfx950 | FileCheck %s
// CHECK: PASS

// These differ from sm_80, which the Python tests cover, in their stages.
// RUN: %{run} --entry=forward --target=sm_86 | FileCheck %s
// RUN: %{run} --entry=forward --target=sm_89 | FileCheck %s
// RUN: %{run} --entry=forward --target=sm_100a | FileCheck %s
// RUN: %{run} --entry=forward --target=sm_120a | FileCheck %s

// RUN: not env GG_EMULATE_ORDER=-1 %{run} --entry=weight_gradient --target=gfx942 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ORDER
// ORDER: GG_EMULATE_ORDER is '-1', but must be a whole number

// RUN: not %{run} --entry=forward --target=cpu 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: target cpu cannot be emulated

!x = tensor<?x136xbf16>
!dy = tensor<?x264xbf16>
!dyt = tensor<264x?xbf16, #grouped_mm.layout<column_major>>
!w = tensor<10x136x264xbf16, #grouped_mm.layout<column_major>>

func.func @forward(%x: !x, %w: !w, %ends: tensor<10xi32>) -> !dy {
  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<10xi32> : !x, !w -> !dy
  return %y : !dy
}

func.func @input_gradient(%x: !x, %w: tensor<10x136x264xbf16>, %ends: tensor<10xi32>) -> !dy {
  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<10xi32>
      {config = {tile_m = 256, tile_n = 256}} : !x, tensor<10x136x264xbf16> -> !dy
  return %y : !dy
}

func.func @weight_gradient(%dy: !dyt, %x: !x, %ends: tensor<10xi32>) -> tensor<10x264x136xbf16> {
  %dw = grouped_mm.matmul %dy, %x offsets %ends : tensor<10xi32>
      {config = {tile_m = 256, tile_n = 256}} : !dyt, !x -> tensor<10x264x136xbf16>
  return %dw : tensor<10x264x136xbf16>
}
