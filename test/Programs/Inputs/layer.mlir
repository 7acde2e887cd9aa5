// A block of experts, and one more product. The three constants change nothing, until a test spoils
// one of them.
!x = tensor<24x256xbf16>
!rows = tensor<48x256xbf16>
!choices = tensor<24x2xi32>
!ends = tensor<4xi32>
!square = tensor<4x256x256xbf16>

func.func @layer(%x: !x, %ids: !choices, %p: tensor<24x2xf32>, %up: tensor<4x256x512xbf16>,
                 %down: !square, %last: !square) -> !x {
  %ends, %tokens, %positions = grouped_mm.route %ids : !choices -> !ends, tensor<48xi32>, !choices
  %first = arith.constant dense<-1> : tensor<48xi32>
  %picks = arith.maxsi %tokens, %first : tensor<48xi32>
  %sorted = grouped_mm.gather %x[%picks] dim 0 : !x, tensor<48xi32> -> !rows
  %h = grouped_mm.matmul %sorted, %up offsets %ends : !ends tail zero
      : !rows, tensor<4x256x512xbf16> -> tensor<48x512xf32>
  %a = grouped_mm.epilogue (%h) as [concatenated] to [element] : (tensor<48x512xf32>) -> !rows {
  ^bb0(%gate: f32, %linear: f32):
    %gain = arith.constant 1.0 : f32
    %bent = math.tanh %gate : f32
    %both = arith.mulf %bent, %linear : f32
    %scaled = arith.mulf %both, %gain : f32
    grouped_mm.yield %scaled
  }
  %shift = arith.constant dense<[0, 0, 0, 0]> : !ends
  %moved = arith.addi %ends, %shift : !ends
  %y = grouped_mm.matmul %a, %down offsets %moved : !ends tail zero : !rows, !square -> !rows
  %z = grouped_mm.matmul %y, %last offsets %ends : !ends tail zero : !rows, !square -> !rows
  %out = grouped_mm.combine %z[%positions] weights %p : tensor<24x2xf32> : !rows, !choices -> !x
  return %out : !x
}
