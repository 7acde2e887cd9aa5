func.func @f(%x: tensor<40x32xbf16>, %w: tensor<9x32x16xbf16>, %ends: tensor<9xi32>)
    -> tensor<40x16xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<9xi32>
      : tensor<40x32xbf16>, tensor<9x32x16xbf16> -> tensor<40x16xbf16>
  return %y : tensor<40x16xbf16>
}
