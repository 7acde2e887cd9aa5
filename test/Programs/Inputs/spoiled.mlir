!x = tensor<?x64xbf16>
!codes = tensor<?x64xf8E4M3FN>
!scales = tensor<?x2xf32>

func.func @quantize(%x: !x, %factor: tensor<1xf32>) -> (!codes, !scales) {
  %codes, %scales = grouped_mm.quantize %x block [1, 32] : !x -> !codes, !scales
  return %codes, %scales : !codes, !scales
}
func.func @quantize_with_factor(%x: !x, %factor: tensor<1xf32>) -> (!codes, !scales) {
  %codes, %scales = grouped_mm.quantize %x block [1, 32] factor %factor : tensor<1xf32>
      : !x -> !codes, !scales
  return %codes, %scales : !codes, !scales
}

func.func @amax(%x: !x) -> tensor<16xf32> {
  %parts = grouped_mm.amax %x over 1.0 : !x -> tensor<16xf32>
  return %parts : tensor<16xf32>
}
func.func @amax_too_small(%x: !x) -> tensor<16xf32> {
  %parts = grouped_mm.amax %x over 1.001 : !x -> tensor<16xf32>
  return %parts : tensor<16xf32>
}

!w = tensor<3x64x64xbf16>
func.func @product(%x: tensor<40x64xbf16>, %w: !w) -> tensor<40x64xbf16> {
  %y = grouped_mm.matmul %x, %w offsets [10, 25, 40] : tensor<40x64xbf16>, !w -> tensor<40x64xbf16>
  return %y : tensor<40x64xbf16>
}
func.func @product_with_a_row_moved(%x: tensor<40x64xbf16>, %w: !w) -> tensor<40x64xbf16> {
  %y = grouped_mm.matmul %x, %w offsets [10, 26, 40] : tensor<40x64xbf16>, !w -> tensor<40x64xbf16>
  return %y : tensor<40x64xbf16>
}
