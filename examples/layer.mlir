!tokens = tensor<?x2048xbf16>
!ids = tensor<?x8xi32>
!weights = tensor<?x8xf32>
!up = tensor<128x2048x1536xbf16, #grouped_mm.layout<column_major>>
!down = tensor<128x768x2048xbf16, #grouped_mm.layout<column_major>>

func.func @layer(%x: !tokens, %ids: !ids, %p: !weights, %w1: !up, %w2: !down) -> !tokens {
  %y = grouped_mm.moe %x[%ids] weights %p up %w1 down %w2 as concatenated
      : (!tokens, !ids, !weights, !up, !down) -> !tokens {
  ^bb0(%gate: f32, %up: f32):
    %bent = math.tanh %gate : f32
    %a = arith.mulf %bent, %up : f32
    grouped_mm.yield %a
  }
  return %y : !tokens
}
