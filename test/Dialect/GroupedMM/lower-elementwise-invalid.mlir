// RUN: gg-opt %s --gg-lower-elementwise --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x4xf32>, %out: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{only parallel loops}}
  %y = linalg.generic {iterator_types = ["parallel", "reduction"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>]}
      ins(%x : tensor<4x4xf32>) outs(%out : tensor<4xf32>) {
  ^bb0(%in: f32, %old: f32):
    linalg.yield %in : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<7xf32>, %out: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{needs maps of only loops and constants}}
  %y = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i + j)>, affine_map<(i, j) -> (i, j)>]}
      ins(%x : tensor<7xf32>) outs(%out : tensor<4x4xf32>) {
  ^bb0(%in: f32, %old: f32):
    linalg.yield %in : f32
  } -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @f(%x: tensor<4x4xf32>, %out: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{writes an argument in place, so it may not also read or write that one elsewhere}}
  %y = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>]}
      ins(%out : tensor<4x4xf32>) outs(%out : tensor<4x4xf32>) {
  ^bb0(%in: f32, %old: f32):
    linalg.yield %in : f32
  } -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @f(%x: tensor<4x4xf64>, %out: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{cannot keep 'f64' in a kernel's memory}}
  %y = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>]}
      ins(%x : tensor<4x4xf64>) outs(%out : tensor<4x4xf32>) {
  ^bb0(%in: f64, %old: f32):
    linalg.yield %old : f32
  } -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @f(%x: tensor<4x4xf32>, %out: tensor<4x4xf8E4M3FN>) -> tensor<4x4xf8E4M3FN> {
  %y = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>]}
      ins(%x : tensor<4x4xf32>) outs(%out : tensor<4x4xf8E4M3FN>) {
  ^bb0(%in: f32, %old: f8E4M3FN):
    // expected-error @+1 {{grouped_mm.quantize makes it}}
    %code = arith.truncf %in : f32 to f8E4M3FN
    linalg.yield %code : f8E4M3FN
  } -> tensor<4x4xf8E4M3FN>
  return %y : tensor<4x4xf8E4M3FN>
}

// -----

func.func @f(%x: tensor<4x4xf32>, %out: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>]}
      ins(%x : tensor<4x4xf32>) outs(%out : tensor<4x4xf32>) {
  ^bb0(%in: f32, %old: f32):
    // expected-error @+1 {{'vector.print' op is not supported in a kernel}}
    vector.print %in : f32
    linalg.yield %in : f32
  } -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
