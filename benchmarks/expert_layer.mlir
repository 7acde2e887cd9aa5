// One layer of eight experts, with weights [8, 1536, 2048], as training and decoding call it.

#transposed = #grouped_mm.layout<column_major>

func.func @forward(%x: tensor<?x2048xbf16>, %w: tensor<8x2048x1536xbf16, #transposed>,
                   %offsets: tensor<8xi32>) -> tensor<?x1536xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offsets : tensor<8xi32> tail zero {expected_rows = 16384}
      : tensor<?x2048xbf16>, tensor<8x2048x1536xbf16, #transposed> -> tensor<?x1536xbf16>
  return %y : tensor<?x1536xbf16>
}

func.func @input_gradient(%dy: tensor<?x1536xbf16>, %w: tensor<8x1536x2048xbf16>,
                          %offsets: tensor<8xi32>) -> tensor<?x2048xbf16> {
  %dx = grouped_mm.matmul %dy, %w offsets %offsets : tensor<8xi32> tail zero {expected_rows = 16384}
      : tensor<?x1536xbf16>, tensor<8x1536x2048xbf16> -> tensor<?x2048xbf16>
  return %dx : tensor<?x2048xbf16>
}

func.func @weight_gradient(%dy: tensor<1536x?xbf16, #transposed>, %x: tensor<?x2048xbf16>,
                           %offsets: tensor<8xi32>) -> tensor<8x1536x2048xbf16> {
  %dw = grouped_mm.matmul %dy, %x offsets %offsets : tensor<8xi32> tail zero {expected_rows = 16384}
      : tensor<1536x?xbf16, #transposed>, tensor<?x2048xbf16> -> tensor<8x1536x2048xbf16>
  return %dw : tensor<8x1536x2048xbf16>
}

func.func @decode(%x: tensor<?x2048xbf16>, %w: tensor<8x2048x1536xbf16, #transposed>,
                  %offsets: tensor<8xi32>) -> tensor<?x1536xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offsets : tensor<8xi32> tail zero {expected_rows = 32}
      : tensor<?x2048xbf16>, tensor<8x2048x1536xbf16, #transposed> -> tensor<?x1536xbf16>
  return %y : tensor<?x1536xbf16>
}
