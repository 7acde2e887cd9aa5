// compare.py fills each argument as its name suggests. Each dynamic size, and each extent, is 5.

// -----

func.func @block(%x: tensor<?x8xf32>, %ids: tensor<?x2xi64>, %p: tensor<?x2xbf16>, %w: tensor<4x8x6xf32>)
    -> (tensor<3x4xi32>, tensor<4xi32>, tensor<?xi32>, tensor<?x2xi32>, tensor<?xf32>,
        tensor<?x6xf32>, tensor<?x2xf32>) {
  %h = grouped_mm.histogram %ids : tensor<?x2xi64> -> tensor<3x4xi32>
  %ends, %tokens, %places, %sorted = grouped_mm.route %ids weights %p : tensor<?x2xbf16>
      histogram %h : tensor<3x4xi32>
      : tensor<?x2xi64> -> tensor<4xi32>, tensor<?xi32>, tensor<?x2xi32>, tensor<?xf32>
  %g = grouped_mm.gather %x[%tokens] dim 0 : tensor<?x8xf32>, tensor<?xi32> -> tensor<?x8xf32>
  %y = grouped_mm.matmul %g, %w offsets %ends : tensor<4xi32> tail zero
      : tensor<?x8xf32>, tensor<4x8x6xf32> -> tensor<?x6xf32>
  %z = grouped_mm.combine %y[%places] weights %p : tensor<?x2xbf16>
      : tensor<?x6xf32>, tensor<?x2xi32> -> tensor<?x6xf32>
  %s = grouped_mm.sum_rows %y[%places] : tensor<?x6xf32>, tensor<?x2xi32> -> tensor<?x2xf32>
  return %h, %ends, %tokens, %places, %sorted, %z, %s : tensor<3x4xi32>, tensor<4xi32>, tensor<?xi32>,
      tensor<?x2xi32>, tensor<?xf32>, tensor<?x6xf32>, tensor<?x2xf32>
}

// -----

func.func @largest(%wide: tensor<2x?x9xbf16>, %counts: tensor<2xi32>) -> tensor<1xf32> {
  %parts = grouped_mm.amax %wide within %counts : tensor<2xi32> : tensor<2x?x9xbf16> -> tensor<2x3xf32>
  %all = grouped_mm.amax %parts over 3.0 : tensor<2x3xf32> -> tensor<1xf32>
  return %all : tensor<1xf32>
}

// -----

func.func @rows(%wide: tensor<?x20xbf16>, %offsets_short: tensor<2xi32>)
    -> (tensor<?x20xf8E4M3FNUZ>, tensor<?x1xf32>) {
  %codes, %scales = grouped_mm.quantize %wide block [1, 0] within %offsets_short : tensor<2xi32>
      : tensor<?x20xbf16> -> tensor<?x20xf8E4M3FNUZ>, tensor<?x1xf32>
  return %codes, %scales : tensor<?x20xf8E4M3FNUZ>, tensor<?x1xf32>
}

// -----

func.func @squares(%wide: tensor<130x3xf32>)
    -> (tensor<130x3xf8E4M3FN>, tensor<2x1xf32>) {
  %codes, %scales = grouped_mm.quantize %wide block [128, 128]
      : tensor<130x3xf32> -> tensor<130x3xf8E4M3FN>, tensor<2x1xf32>
  return %codes, %scales : tensor<130x3xf8E4M3FN>, tensor<2x1xf32>
}

// -----

func.func @mxfp4(%wide: tensor<?x70xf16>)
    -> (tensor<?x70xf4E2M1FN>, tensor<?x3xf8E8M0FNU>) {
  %codes, %scales = grouped_mm.quantize %wide block [1, 32]
      : tensor<?x70xf16> -> tensor<?x70xf4E2M1FN>, tensor<?x3xf8E8M0FNU>
  return %codes, %scales : tensor<?x70xf4E2M1FN>, tensor<?x3xf8E8M0FNU>
}

// -----

func.func @nvfp4(%wide: tensor<2x35x80xbf16>, %factor: tensor<2xf32>)
    -> (tensor<2x35x80xf4E2M1FN>, tensor<2x1x2x512xf8E4M3FN>) {
  %codes, %scales = grouped_mm.quantize %wide block [1, 16] swizzled factor %factor : tensor<2xf32>
      : tensor<2x35x80xbf16> -> tensor<2x35x80xf4E2M1FN>, tensor<2x1x2x512xf8E4M3FN>
  return %codes, %scales : tensor<2x35x80xf4E2M1FN>, tensor<2x1x2x512xf8E4M3FN>
}

// -----

func.func @spoiled(%x: tensor<?x4xf32>, %w: tensor<2x4x3xf32>, %offsets_bad: tensor<2xi32>)
    -> tensor<?x3xf32> {
  %y = grouped_mm.matmul %x, %w offsets %offsets_bad : tensor<2xi32>
      : tensor<?x4xf32>, tensor<2x4x3xf32> -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}

// -----

// The weights are a view with no contiguous dimension, and the results go straight into slices.
func.func @views(%x: tensor<5x4xf32>, %all: tensor<2x8x6xf32>, %offsets: tensor<2xi32>,
                 %out: tensor<7x9xf32>) -> tensor<7x9xf32> {
  %w = tensor.extract_slice %all[0, 1, 1] [2, 4, 3] [1, 2, 2] : tensor<2x8x6xf32> to tensor<2x4x3xf32>
  %y = grouped_mm.matmul %x, %w offsets %offsets : tensor<2xi32>
      : tensor<5x4xf32>, tensor<2x4x3xf32> -> tensor<5x3xf32>
  %once = tensor.insert_slice %y into %out[1, 1] [5, 3] [1, 1] : tensor<5x3xf32> into tensor<7x9xf32>
  %z = grouped_mm.matmul %x, %w offsets [1, 5] : tensor<5x4xf32>, tensor<2x4x3xf32> -> tensor<5x3xf32>
  %twice = tensor.insert_slice %z into %once[2, 4] [5, 3] [1, 2] : tensor<5x3xf32> into tensor<7x9xf32>
  %own = tensor.extract_slice %twice[1, 0] [5, 4] [1, 1] : tensor<7x9xf32> to tensor<5x4xf32>
  %v = grouped_mm.matmul %own, %w offsets [2, 5] : tensor<5x4xf32>, tensor<2x4x3xf32> -> tensor<5x3xf32>
  %thrice = tensor.insert_slice %v into %twice[2, 1] [5, 3] [1, 1] : tensor<5x3xf32> into tensor<7x9xf32>
  return %thrice : tensor<7x9xf32>
}

// -----

// One call does the work of three ops, between which their operand is overwritten.
func.func @overwritten(%x: tensor<5x4xf32>, %w: tensor<2x4x4xf32>, %rows: tensor<5xi32>)
    -> (tensor<5x4xf32>, tensor<5x4xf32>, tensor<5x4xf32>) {
  %g = grouped_mm.gather %x[%rows] dim 0 : tensor<5x4xf32>, tensor<5xi32> -> tensor<5x4xf32>
  %y = grouped_mm.matmul %g, %w offsets [2, 5] : tensor<5x4xf32>, tensor<2x4x4xf32> -> tensor<5x4xf32>
  %nine = arith.constant 9.0 : f32
  %filled = linalg.fill ins(%nine : f32) outs(%x : tensor<5x4xf32>) -> tensor<5x4xf32>
  %z = grouped_mm.epilogue (%y) as [element] to [element] : (tensor<5x4xf32>) -> tensor<5x4xf32> {
  ^bb0(%a: f32):
    %b = arith.negf %a : f32
    grouped_mm.yield %b
  }
  return %y, %z, %filled : tensor<5x4xf32>, tensor<5x4xf32>, tensor<5x4xf32>
}

// -----

// None of these joins a matmul's kernel.
func.func @loose(%codes: tensor<?x32xf8E4M3FN>, %scale: tensor<?x2xf8E8M0FNU>, %rows: tensor<?xi32>,
                 %columns: tensor<3xi32>, %into: tensor<7x3xf32>, %w: tensor<3x32x3xf32>,
                 %sizes: tensor<3xi32>) -> (tensor<7x3xf32>, tensor<?x3xf32>) {
  %c = grouped_mm.gather %codes[%rows] dim 0 : tensor<?x32xf8E4M3FN>, tensor<?xi32> -> tensor<?x32xf8E4M3FN>
  %s = grouped_mm.gather %scale[%rows] dim 0 : tensor<?x2xf8E8M0FNU>, tensor<?xi32> -> tensor<?x2xf8E8M0FNU>
  %v = grouped_mm.dequantize %c, %s block [1, 16]
      : tensor<?x32xf8E4M3FN>, tensor<?x2xf8E8M0FNU> -> tensor<?x32xf32>
  %g = grouped_mm.gather %v[%columns] dim 1 : tensor<?x32xf32>, tensor<3xi32> -> tensor<?x3xf32>
  %z = grouped_mm.scatter %g into %into[%rows] : tensor<?x3xf32>, tensor<?xi32> -> tensor<7x3xf32>
  %y = grouped_mm.matmul %v, %w sizes %sizes : tensor<3xi32>
      : tensor<?x32xf32>, tensor<3x32x3xf32> -> tensor<?x3xf32>
  return %z, %y : tensor<7x3xf32>, tensor<?x3xf32>
}

// -----

func.func @experts(%x: tensor<?x8xf32>, %ids: tensor<?x2xi32>, %p: tensor<?x2xf32>,
                   %up: tensor<4x8x12xf32>, %down: tensor<4x6x8xf32>, %dy: tensor<?x8xf32>)
    -> (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x2xf32>, tensor<4x8x12xf32>, tensor<4x8xf32>) {
  %y, %kept:5 = grouped_mm.moe %x[%ids] weights %p up %up down %down as concatenated
      : (tensor<?x8xf32>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<4x8x12xf32>, tensor<4x6x8xf32>)
      -> (tensor<?x8xf32>, tensor<?x12xf32>, tensor<4xi32>, tensor<?xi32>, tensor<?x2xi32>, tensor<?xf32>) {
  ^bb0(%gate: f32, %value: f32):
    %product = arith.mulf %gate, %value : f32
    grouped_mm.yield %product
  }
  %d:4 = grouped_mm.moe_backward %dy of %x kept (%kept#0, %kept#1, %kept#2, %kept#3, %kept#4)
      up %up down %down as concatenated for ["x", "weights", "w_up", "bias_down"]
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x12xf32>, tensor<4xi32>, tensor<?xi32>,
         tensor<?x2xi32>, tensor<?xf32>, tensor<4x8x12xf32>, tensor<4x6x8xf32>)
      -> (tensor<?x8xf32>, tensor<?x2xf32>, tensor<4x8x12xf32>, tensor<4x8xf32>) {
  ^bb0(%gate: f32, %value: f32):
    %product = arith.mulf %gate, %value : f32
    grouped_mm.yield %product
  }
  return %y, %d#0, %d#1, %d#2, %d#3
      : tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x2xf32>, tensor<4x8x12xf32>, tensor<4x8xf32>
}

// -----

func.func @int4(%wide: tensor<2x3x64xf32>, %zero: tensor<2x3x2xi8>,
                %part_factor: tensor<2x1x2xf32>) -> (tensor<2x3x64xf32>, tensor<2x3x64xf32>) {
  %codes, %scales = grouped_mm.quantize %wide block [1, 32]
      : tensor<2x3x64xf32> -> tensor<2x3x64xi4>, tensor<2x3x2xbf16>
  %shifted = grouped_mm.dequantize %codes, %scales block [1, 32] zero %zero : tensor<2x3x2xi8>
      : tensor<2x3x64xi4>, tensor<2x3x2xbf16> -> tensor<2x3x64xf32>
  %parted = grouped_mm.dequantize %codes, %scales block [1, 32] factor %part_factor : tensor<2x1x2xf32>
      : tensor<2x3x64xi4>, tensor<2x3x2xbf16> -> tensor<2x3x64xf32>
  return %shifted, %parted : tensor<2x3x64xf32>, tensor<2x3x64xf32>
}
