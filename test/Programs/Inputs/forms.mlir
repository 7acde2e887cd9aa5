!x = tensor<?x40xbf16>
!y = tensor<?x24xbf16>
!w = tensor<4x40x24xbf16>
!xt = tensor<40x?xbf16, #grouped_mm.layout<column_major>>
!dw = tensor<4x40x24xf32>

func.func @forward(%x: !x, %w: !w, %ends: tensor<4xi32>, %alpha: tensor<4xf32>,
                   %bias: tensor<4x24xbf16>) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<4xi32> tail zero
      alpha %alpha : tensor<4xf32> bias %bias : tensor<4x24xbf16> : !x, !w -> !y
  return %y : !y
}

func.func @gradient(%dw: !dw, %unused: tensor<3xf32>, %xt: !xt, %dy: !y, %ends: tensor<4xi64>) -> !dw {
  %sum = grouped_mm.matmul %xt, %dy offsets %ends : tensor<4xi64> accumulate %dw : !dw
      : !xt, !y -> !dw
  return %sum : !dw
}

!odd = tensor<?x7x5xf16, #grouped_mm.layout<row_major, align = 2>>
func.func @transposed(%w: !odd, %x: tensor<5x?xf16>, %ends: tensor<?xi32>) -> tensor<7x?xf16> {
  %y = grouped_mm.matmul %w, %x offsets %ends : tensor<?xi32>
      : !odd, tensor<5x?xf16> -> tensor<7x?xf16>
  return %y : tensor<7x?xf16>
}

func.func @masked(%x: tensor<3x?x16xf32>, %w: tensor<3x16x8xf32>, %counts: tensor<3xi32>)
    -> tensor<3x?x8xf32> {
  %y = grouped_mm.matmul %x, %w counts %counts : tensor<3xi32>
      : tensor<3x?x16xf32>, tensor<3x16x8xf32> -> tensor<3x?x8xf32>
  return %y : tensor<3x?x8xf32>
}

func.func @static(%x: !x, %w: !w) -> !y {
  %y = grouped_mm.matmul %x, %w offsets [3, 3, 20, 50] : !x, !w -> !y
  return %y : !y
}
