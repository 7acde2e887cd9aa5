#columns = #grouped_mm.layout<column_major>
!x = tensor<?x96xbf16>
!w = tensor<4x96x48xbf16>
!ends = tensor<4xi32>
!rows = tensor<?xi32>

!codes = tensor<4x96x48xf4E2M1FN, #columns>
!swizzled = tensor<4x1x2x512xf8E4M3FN>
func.func @nvfp4(%x: !x, %codes: !codes, %scales: !swizzled, %factor: tensor<4xf32>, %ends: !ends)
    -> tensor<?x48xf32> {
  %w = grouped_mm.dequantize %codes, %scales block [16, 1] swizzled factor %factor : tensor<4xf32>
      : !codes, !swizzled -> !w
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends tail zero : !x, !w -> tensor<?x48xf32>
  return %y : tensor<?x48xf32>
}

!separate = tensor<4x24x16xf32, #grouped_mm.separate<<row_major>>>
func.func @gradient(%a: tensor<24x?xf8E4M3FN>, %as: tensor<24x?xf8E8M0FNU>,
                    %b: tensor<?x16xf8E4M3FNUZ>, %bs: tensor<4x1x16xf32>, %ends: !ends) -> !separate {
  %xt = grouped_mm.dequantize %a, %as block [1, 32]
      : tensor<24x?xf8E4M3FN>, tensor<24x?xf8E8M0FNU> -> tensor<24x?xbf16>
  %dy = grouped_mm.dequantize %b, %bs block [0, 1]
      : tensor<?x16xf8E4M3FNUZ>, tensor<4x1x16xf32> -> tensor<?x16xbf16>
  %dw = grouped_mm.matmul %xt, %dy offsets %ends : !ends
      : tensor<24x?xbf16>, tensor<?x16xbf16> -> !separate
  return %dw : !separate
}

!half = tensor<?x24xbf16>
func.func @swiglu(%x: !x, %tokens: !rows, %w: !w, %ends: !ends, %weights: tensor<?xf32>,
                  %out: !half, %places: !rows) -> (tensor<?x3xf32>, !half, tensor<?x48xbf16>) {
  %sorted = grouped_mm.gather %x[%tokens] dim 0 : !x, !rows -> !x
  %y = grouped_mm.matmul %sorted, %w offsets %ends : !ends tail zero : !x, !w -> tensor<?x48xf32>
  %h, %a, %sums = grouped_mm.epilogue (%y, %weights) as [concatenated, row]
      to [interleaved, element, sums]
      : (tensor<?x48xf32>, tensor<?xf32>) -> (tensor<?x48xbf16>, !half, tensor<?x3xf32>) {
  ^bb0(%gate: f32, %up: f32, %weight: f32):
    %one = arith.constant 1.0 : f32
    %negated = arith.negf %gate : f32
    %power = math.exp %negated : f32
    %divisor = arith.addf %power, %one : f32
    %silu = arith.divf %gate, %divisor : f32
    %product = arith.mulf %silu, %up : f32
    %weighted = arith.mulf %product, %weight : f32
    grouped_mm.yield %gate, %up, %weighted, %product
  }
  %placed = grouped_mm.scatter %a into %out[%places] : !half, !rows -> !half
  return %sums, %placed, %h : tensor<?x3xf32>, !half, tensor<?x48xbf16>
}
