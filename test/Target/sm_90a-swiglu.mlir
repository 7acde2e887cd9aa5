// Loaders gather the tokens, while the weights come in bulk.

// REQUIRES: ptxas, cubin-readers
// RUN: python3 %S/Inputs/check_binaries.py sm_90a 228 HGMMA UTMALDG LDGSTS --source=%s

!x = tensor<?x2048xbf16>
!w = tensor<8x2048x1536xbf16, #grouped_mm.layout<column_major>>
!both = tensor<?x1536xbf16>
!half = tensor<?x768xbf16>

func.func @swiglu(%x: !x, %tokens: tensor<?xi32>, %w: !w, %ends: tensor<8xi32>) -> (!both, !half) {
  %sorted = grouped_mm.gather %x[%tokens] dim 0 : !x, tensor<?xi32> -> !x
  %y = grouped_mm.matmul %sorted, %w offsets %ends : tensor<8xi32> tail zero
      {expected_rows = 32768} : !x, !w -> !both
  %h, %a = grouped_mm.epilogue (%y) as [concatenated] to [concatenated, element] : (!both) -> (!both, !half) {
  ^bb0(%gate: f32, %up: f32):
    %one = arith.constant 1.0 : f32
    %negated = arith.negf %gate : f32
    %power = math.exp %negated : f32
    %divisor = arith.addf %power, %one : f32
    %silu = arith.divf %gate, %divisor : f32
    %product = arith.mulf %silu, %up : f32
    grouped_mm.yield %gate, %up, %product
  }
  return %h, %a : !both, !half
}
