// Results that Hopper stores from registers, and an epilogue on three teams, which have fewer of them.

// REQUIRES: ptxas
// DEFINE: %{compile} = gg-compile %s --target=sm_90a -v -o %t.cubin
// DEFINE: %{check} = FileCheck %s --implicit-check-not=C75
// RUN: %{compile} --entry=f32_result 2>&1 | %{check}
// RUN: %{compile} --entry=main_gradient 2>&1 | %{check}
// RUN: %{compile} --entry=square_tiles 2>&1 | %{check}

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
