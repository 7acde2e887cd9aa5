!x = tensor<12x8xf32>
!w = tensor<2x8x8xf32>

func.func private @product(%x: !x, %w: !w) -> !x {
  %y = grouped_mm.matmul %x, %w offsets [5, 12] : !x, !w -> !x
  return %y : !x
}

func.func @slices(%x: !x, %w: !w, %patch: tensor<3x2xf32>, %scale: f32)
    -> (!x, tensor<4x24xf32>, tensor<6xf32>) {
  %y = func.call @product(%x, %w) : (!x, !w) -> !x
  %patched = tensor.insert_slice %patch into %y[1, 2] [3, 2] [4, 3] : tensor<3x2xf32> into !x
  %c3 = arith.constant 3 : index
  %marked = tensor.insert %scale into %patched[%c3, %c3] : !x
  %shape = arith.constant dense<[4, 24]> : tensor<2xi32>
  %wide = tensor.reshape %y(%shape) : (!x, tensor<2xi32>) -> tensor<4x24xf32>
  %column = tensor.extract_slice %y[1, 7] [6, 1] [2, 1] : !x to tensor<6xf32>
  return %marked, %wide, %column : !x, tensor<4x24xf32>, tensor<6xf32>
}

func.func @made(%x: !x, %w: !w) -> (!x, tensor<2x2xf32>, tensor<3xbf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = tensor.extract %x[%c0, %c1] : !x
  %b = tensor.extract %x[%c1, %c0] : !x
  %same = tensor.splat %a : !x
  %ramp = tensor.generate {
  ^bb0(%i: index, %j: index):
    %distance = arith.subi %i, %j : index
    %integer = arith.index_cast %distance : index to i32
    %number = arith.sitofp %integer : i32 to f32
    tensor.yield %number : f32
  } : !x
  %sum = arith.addf %same, %ramp : !x
  %y = func.call @product(%sum, %w) : (!x, !w) -> !x
  %four = tensor.from_elements %a, %b, %b, %b : tensor<2x2xf32>
  %stored = arith.constant dense_resource<three> : tensor<3xbf16>
  return %y, %four, %stored : !x, tensor<2x2xf32>, tensor<3xbf16>
}

func.func @structured(%x: !x, %w: !w, %dense: tensor<8x5xf32>, %start: tensor<12x5xf32>,
                      %line: tensor<19xf32>) -> (tensor<12x5xf32>, !x, tensor<8x12xf32>) {
  %y = func.call @product(%x, %w) : (!x, !w) -> !x
  %projected = linalg.matmul ins(%y, %dense : !x, tensor<8x5xf32>) outs(%start : tensor<12x5xf32>)
      -> tensor<12x5xf32>
  %upright = tensor.empty() : !x
  %turned = tensor.empty() : tensor<8x12xf32>
  %sum, %difference = linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps = [
      affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>,
      affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>]}
      ins(%y, %line : !x, tensor<19xf32>) outs(%upright, %turned : !x, tensor<8x12xf32>) {
  ^bb0(%own: f32, %shifted: f32, %old: f32, %older: f32):
    %plus = arith.addf %own, %shifted : f32
    %minus = arith.subf %own, %shifted : f32
    linalg.yield %plus, %minus : f32, f32
  } -> (!x, tensor<8x12xf32>)
  return %projected, %sum, %difference : tensor<12x5xf32>, !x, tensor<8x12xf32>
}

func.func @softmax(%x: !x, %w: !w) -> !x {
  %y = func.call @product(%x, %w) : (!x, !w) -> !x
  %empty = tensor.empty() : !x
  %shares = linalg.softmax dimension(1) ins(%y : !x) outs(%empty : !x) -> !x
  return %shares : !x
}

{-# dialect_resources: { builtin: { three: "0x02000000803F00C04040" } } #-}
