// Results that Hopper stores from registers, an epilogue on three teams, which have fewer of them, and
// one that holds the tiles that it reads.

// REQUIRES: ptxas
// DEFINE: %{compile} = gg-compile %s --target=sm_90a -v -o %t.cubin
// DEFINE: %{check} = FileCheck %s --implicit-check-not=C75
// RUN: %{compile} --entry=f32_result 2>&1 | %{check}
// RUN: %{compile} --entry=main_gradient 2>&1 | %{check}
// RUN: %{compile} --entry=square_tiles 2>&1 | %{check}
// RUN: %{compile} --entry=gate_gradient 2>&1 | %{check}

// CHECK: , 0 bytes spill stores, 0 bytes spill loads

func.func @f32_result(%x: tensor<?x512xbf16>, %w: tensor<8x512x1024xbf16>, %offs: tensor<8xi32>) -> tensor<?x1024xf32> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32>
      : tensor<?x512xbf16>, tensor<8x512x1024xbf16> -> tensor<?x1024xf32>
  return %y : tensor<?x1024xf32>
}

!transposed = tensor<1024x?xbf16, #grouped_mm.layout<column_major>>
!sum = tensor<8x1024x512xf32>
func.func @main_gradient(%dy: !transposed, %x: tensor<?x512xbf16>, %offs: tensor<8xi32>, %sum: !sum) -> !sum {
  %dw = grouped_mm.matmul %dy, %x offsets %offs : tensor<8xi32> accumulate %sum : !sum
      : !transposed, tensor<?x512xbf16> -> !sum
  return %dw : !sum
}

!y = tensor<?x576xbf16>
func.func @square_tiles(%x: tensor<?x512xbf16>, %w: tensor<8x512x576xbf16>, %offs: tensor<8xi32>,
                        %bias: tensor<8x576xbf16>) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> bias %bias : tensor<8x576xbf16>
      : tensor<?x512xbf16>, tensor<8x512x576xbf16> -> !y
  return %y : !y
}

!h = tensor<?x1152xbf16>
func.func @gate_gradient(%dy: tensor<?x512xbf16>, %w: tensor<8x512x576xbf16>, %offs: tensor<8xi32>,
                         %h: !h) -> (!h, !y) {
  %p = grouped_mm.matmul %dy, %w offsets %offs : tensor<8xi32> {expected_rows = 8192}
      : tensor<?x512xbf16>, tensor<8x512x576xbf16> -> tensor<?x576xf32>
  %dh, %a = grouped_mm.epilogue (%p, %h) as [element, concatenated] to [concatenated, element]
      : (tensor<?x576xf32>, !h) -> (!h, !y) {
  ^bb0(%slope: f32, %gate: f32, %up: f32):
    %bent = math.tanh %gate : f32
    %curve = math.exp %gate : f32
    %both = arith.mulf %slope, %up : f32
    %dgate = arith.mulf %both, %curve : f32
    %dup = arith.mulf %slope, %bent : f32
    %value = arith.mulf %bent, %up : f32
    grouped_mm.yield %dgate, %dup, %value
  }
  return %dh, %a : !h, !y
}
