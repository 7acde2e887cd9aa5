// out = -(experts(x + x))
func.func @layer(%x: tensor<?x4xf32>, %w: tensor<2x4x3xf32>, %ends: tensor<2xi32>,
                 %out: memref<?x3xf32>) attributes {llvm.emit_c_interface} {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x4xf32>
  %empty = tensor.empty(%rows) : tensor<?x4xf32>
  %doubled = linalg.add ins(%x, %x : tensor<?x4xf32>, tensor<?x4xf32>)
      outs(%empty : tensor<?x4xf32>) -> tensor<?x4xf32>
  %y = grouped_mm.matmul %doubled, %w offsets %ends : tensor<2xi32>
      : tensor<?x4xf32>, tensor<2x4x3xf32> -> tensor<?x3xf32>
  %negated = linalg.negf ins(%y : tensor<?x3xf32>) outs(%y : tensor<?x3xf32>) -> tensor<?x3xf32>
  bufferization.materialize_in_destination %negated in writable %out
      : (tensor<?x3xf32>, memref<?x3xf32>) -> ()
  return
}
