// The weight gradient of three experts: each sums over its own tokens.
func.func @gradient(%xt: tensor<4x?xf32, #grouped_mm.layout<column_major>>, %dy: tensor<?x4xf32>,
                    %ends: tensor<3xi32>) -> tensor<3x4x4xf32> {
  %dw = grouped_mm.matmul %xt, %dy offsets %ends : tensor<3xi32>
      : tensor<4x?xf32, #grouped_mm.layout<column_major>>, tensor<?x4xf32> -> tensor<3x4x4xf32>
  return %dw : tensor<3x4x4xf32>
}
