// One small function for each way in which an operand or a result leaves the plain path.

#columns = #grouped_mm.layout<column_major>
!x = tensor<?x256xbf16>
!w = tensor<4x256x256xbf16>
!y = tensor<?x256xbf16>
!ends = tensor<4xi32>
!rows = tensor<?xi32>
!x8 = tensor<?x256xf8E4M3FN>
!w8 = tensor<4x256x256xf8E4M3FN, #columns>

func.func @fp8(%x: !x8, %xs: tensor<?x2xf32>, %w: !w8, %ws: tensor<4x2x2xf32>, %ends: !ends) -> !y {
  %a = grouped_mm.dequantize %x, %xs block [1, 128] : !x8, tensor<?x2xf32> -> !x
  %b = grouped_mm.dequantize %w, %ws block [128, 128] : !w8, tensor<4x2x2xf32> -> !w
  %y = grouped_mm.matmul %a, %b offsets %ends : !ends {expected_rows = 16} : !x, !w -> !y
  return %y : !y
}

func.func @rowwise(%x: !x8, %xs: tensor<?x1xf32>, %w: !w8, %ws: tensor<4x1x256xf32>, %ends: !ends) -> !y {
  %a = grouped_mm.dequantize %x, %xs block [1, 0] : !x8, tensor<?x1xf32> -> !x
  %b = grouped_mm.dequantize %w, %ws block [0, 1] : !w8, tensor<4x1x256xf32> -> !w
  %y = grouped_mm.matmul %a, %b offsets %ends : !ends {expected_rows = 16} : !x, !w -> !y
  return %y : !y
}

!w4 = tensor<4x256x256xf4E2M1FN, #columns>
!scales = tensor<4x8x256xf8E8M0FNU, #grouped_mm.layout<column_major, align = 8>>
func.func @packed(%x: !x, %w: !w4, %ws: !scales, %ends: !ends) -> !y {
  %b = grouped_mm.dequantize %w, %ws block [32, 1] : !w4, !scales -> !w
  %y = grouped_mm.matmul %x, %b offsets %ends : !ends {expected_rows = 16} : !x, !w -> !y
  return %y : !y
}

// Weights in an input gradient, which are not aligned for a bulk copy.
!turned = tensor<4x256x256xf4E2M1FN, #grouped_mm.layout<row_major, align = 8>>
func.func @unpacked(%x: !x, %w: !turned, %ws: tensor<4x256x8xf8E8M0FNU>, %ends: !ends) -> !y {
  %b = grouped_mm.dequantize %w, %ws block [1, 32] : !turned, tensor<4x256x8xf8E8M0FNU> -> !w
  %y = grouped_mm.matmul %x, %b offsets %ends : !ends {expected_rows = 16} : !x, !w -> !y
  return %y : !y
}

// Gate and up have 40 columns each, which no tile divides.
!gated = tensor<4x256x80xbf16, #columns>
!both = tensor<?x80xf32>
!half = tensor<?x40xbf16>
func.func @pairs(%x: !x, %tokens: !rows, %w: !gated, %ends: !ends, %out: !half, %places: !rows)
    -> (!half, tensor<?x80xbf16>, tensor<?x5xf32>) {
  %sorted = grouped_mm.gather %x[%tokens] dim 0 : !x, !rows -> !x
  %y = grouped_mm.matmul %sorted, %w offsets %ends : !ends tail zero {expected_rows = 16}
      : !x, !gated -> !both
  %a, %h, %sums = grouped_mm.epilogue (%y) as [concatenated] to [element, interleaved, sums]
      : (!both) -> (!half, tensor<?x80xbf16>, tensor<?x5xf32>) {
  ^bb0(%gate: f32, %up: f32):
    %product = arith.mulf %gate, %up : f32
    grouped_mm.yield %product, %gate, %up, %product
  }
  %placed = grouped_mm.scatter %a into %out[%places] : !half, !rows -> !half
  return %placed, %h, %sums : !half, tensor<?x80xbf16>, tensor<?x5xf32>
}

!dy = tensor<64x?xbf16, #columns>
!narrow = tensor<?x64xbf16>
func.func @gather_along_k(%dy: !dy, %x: !narrow, %tokens: !rows, %ends: !ends) -> tensor<4x64x64xbf16> {
  %sorted = grouped_mm.gather %x[%tokens] dim 0 : !narrow, !rows -> !narrow
  %dw = grouped_mm.matmul %dy, %sorted offsets %ends : !ends : !dy, !narrow -> tensor<4x64x64xbf16>
  return %dw : tensor<4x64x64xbf16>
}
