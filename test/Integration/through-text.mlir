// Every pass's output can be printed and parsed: one process for each gives what the pipeline does.

// DEFINE: %{target} =
// DEFINE: %{input} = %s
// DEFINE: %{compare} = gg-opt %{input} --gg-verify-offsets | gg-opt --gg-form-kernels=target=%{target} \
// DEFINE:   | gg-opt --gg-select-config=target=%{target} \
// DEFINE:   | gg-opt --gg-tile | gg-opt --gg-mask | gg-opt --gg-elide-padding | gg-opt --gg-schedule \
// DEFINE:   | gg-opt --gg-stage-loads | gg-opt --gg-specialize-warps | gg-opt --gg-defer-stores \
// DEFINE:   | gg-opt --gg-prefetch | gg-opt --canonicalize | gg-opt --gg-assign-layouts | gg-opt --gg-allocate-shared \
// DEFINE:   | gg-opt --gg-distribute | gg-opt --gg-vectorize | gg-opt --cse \
// DEFINE:   | gg-opt --gg-convert-tile-to-cpu --gg-convert-tile-to-nvvm --gg-convert-tile-to-rocdl \
// DEFINE:   > %t.steps && gg-opt %{input} --gg-pipeline=target=%{target} > %t.whole && diff %t.steps %t.whole

// REDEFINE: %{target} = cpu
// RUN: %{compare}
// REDEFINE: %{target} = sm_80
// RUN: %{compare}
// REDEFINE: %{target} = sm_90a
// RUN: %{compare}
// REDEFINE: %{target} = gfx942
// RUN: %{compare}

// REDEFINE: %{input} = %{fused-kernels}
// RUN: %{compare}
// REDEFINE: %{target} = sm_90a
// RUN: %{compare}
// REDEFINE: %{target} = cpu
// RUN: %{compare}

func.func @forward(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
      {config = {tile_m = 64, tile_n = 64}}
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}

!transposed = tensor<256x?xbf16, #grouped_mm.layout<column_major>>
func.func @weight_gradient(%x: !transposed, %dy: tensor<?x512xbf16>, %offs: tensor<8xi32>) -> tensor<8x256x512xbf16> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<8xi32>
      {config = {tile_m = 64, tile_n = 64}}
      : !transposed, tensor<?x512xbf16> -> tensor<8x256x512xbf16>
  return %dw : tensor<8x256x512xbf16>
}
