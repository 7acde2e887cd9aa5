// RUN: gg-opt %s --split-input-file --verify-diagnostics

func.func @bytes_for_elements(%d: tensor<2x32x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xf8E8M0FNU>) {
  // expected-error@+1 {{scale must be 2x1x8 and hold f32, bf16, f16, f8E8M0FNU, f8E4M3FN or f8E4M3FNUZ, for 2x32x8 elements in blocks of 32x1, but is 'tensor<2x2x8xf8E8M0FNU>'; FP4 data counts elements, not bytes, and 2x64x8 would fit}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x32x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x32x8xbf16>
  return
}

// -----

func.func @unpacked_twice(%d: tensor<2x128x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xf8E8M0FNU>) {
  // expected-error@+1 {{FP4 data counts elements, not bytes, and 2x64x8 would fit}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x128x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x128x8xbf16>
  return
}

// -----

func.func @bytes_in_the_scales_too(%x: tensor<4x64xbf16>,
    %d: tensor<2x32x8xf4E2M1FN, #grouped_mm.layout<column_major>>, %s: tensor<2x1x8xf8E8M0FNU>) {
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x32x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x1x8xf8E8M0FNU> -> tensor<2x32x8xbf16>
  // expected-error@+1 {{K is 64 in lhs but 32 in rhs; FP4 data counts elements, not bytes, and 2x64x8 would fit}}
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x32x8xbf16> -> tensor<4x8xf32>
  return
}

// -----

func.func @bytes_beside_the_result(%d: tensor<2x32x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xf8E8M0FNU>) {
  // expected-error@+1 {{data must be 2x64x8 as the result is, counted in elements and not in bytes}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x32x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @data_of_bytes(%d: tensor<2x32x8xi8>, %s: tensor<2x2x8xf8E8M0FNU>) {
  // expected-error@+1 {{data must be 2x64x8 and hold f8E4M3FN, f8E4M3FNUZ, f4E2M1FN or i4}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x32x8xi8>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @scale_of_bytes(%d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xi8>) {
  // expected-error@+1 {{scale must be 2x2x8 and hold f32, bf16, f16, f8E8M0FNU}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xi8> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @half_a_byte(%d: tensor<2x64x7xf4E2M1FN>, %s: tensor<2x2x7xf32>) {
  // expected-error@+1 {{along dimension 2, so its size must be even, not 7}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x64x7xf4E2M1FN>, tensor<2x2x7xf32> -> tensor<2x64x7xbf16>
  return
}

// -----

func.func @data_rank(%d: tensor<64xf8E4M3FN>, %s: tensor<2xf32>) {
  // expected-error@+1 {{data must have rank 2 or 3}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<64xf8E4M3FN>, tensor<2xf32> -> tensor<64xbf16>
  return
}

// -----

func.func @narrow_result(%d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xf8E8M0FNU>) {
  // expected-error@+1 {{result must hold bf16, f16 or f32}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x64x8xf8E4M3FN>
  return
}

// -----

func.func @block(%d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xf8E8M0FNU>) {
  // expected-error@+1 {{block must have two sides of 1, 16, 32, 64 or 128}}
  %w = grouped_mm.dequantize %d, %s block [48, 1]
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @swizzled_block(%d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xf8E8M0FNU>) {
  // expected-error@+1 {{swizzled scales need a block with one side of 1}}
  %w = grouped_mm.dequantize %d, %s block [32, 32] swizzled
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @swizzled_shape(%d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xf8E8M0FNU>) {
  // expected-error@+1 {{swizzled scale must be 2x1x1x512}}
  %w = grouped_mm.dequantize %d, %s block [32, 1] swizzled
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @swizzled_order(%d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x1x1x512xf8E8M0FNU, #grouped_mm.layout<column_major>>) {
  // expected-error@+1 {{swizzled scales must be row-major}}
  %w = grouped_mm.dequantize %d, %s block [32, 1] swizzled
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x1x1x512xf8E8M0FNU, #grouped_mm.layout<column_major>> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @open_whole_side(%d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x?x8xf32>) {
  // expected-error@+1 {{scale must be 2x1x8}}
  %w = grouped_mm.dequantize %d, %s block [0, 1]
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x?x8xf32> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @scale_alignment(%d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xf32, #grouped_mm.layout<row_major, align = 1>>) {
  // expected-error@+1 {{scale is aligned to 1 bytes, less than one 'f32'}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf32, #grouped_mm.layout<row_major, align = 1>> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @scale_against_the_partner(%x: tensor<4x64xbf16>, %d: tensor<2x?x8xf8E4M3FN>,
    %s: tensor<2x3x8xf32>) {
  // expected-error@+1 {{scale must be 2x2x8}}
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<2x?x8xf8E4M3FN>, tensor<2x3x8xf32> -> tensor<2x?x8xbf16>
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x?x8xbf16> -> tensor<4x8xf32>
  return
}

// -----

func.func @factor_type(%d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>,
    %s: tensor<2x2x8xf8E8M0FNU>, %f: tensor<f32>) {
  // expected-error@+1 {{factor must be a plain vector of f32}}
  %w = grouped_mm.dequantize %d, %s block [32, 1] factor %f : tensor<f32>
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x64x8xbf16>
  return
}

// -----

func.func @factor_size(%x: tensor<4x64xbf16>,
    %d: tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, %s: tensor<2x2x8xf8E8M0FNU>,
    %f: tensor<3xf32>) {
  // expected-error@+1 {{factor must have 1 value, or one for each of 2 groups, but has 3}}
  %w = grouped_mm.dequantize %d, %s block [32, 1] factor %f : tensor<3xf32>
      : tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>, tensor<2x2x8xf8E8M0FNU> -> tensor<2x64x8xbf16>
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  return
}

// -----

func.func @scales_for_groups(%d: tensor<4x64xf8E4M3FN>, %s: tensor<2x4x1xf32>,
    %v: tensor<2x64x8xbf16>) {
  // expected-error@+1 {{can have a dimension for the groups only where offsets split K}}
  %w = grouped_mm.dequantize %d, %s block [1, 0]
      : tensor<4x64xf8E4M3FN>, tensor<2x4x1xf32> -> tensor<4x64xbf16>
  %y = grouped_mm.matmul %w, %v offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  return
}

// -----

func.func @scales_for_other_groups(%x: tensor<4x64xbf16>, %d: tensor<64x8xf8E4M3FN>,
    %s: tensor<3x1x8xf32>) {
  // expected-error@+1 {{has scales for 3 groups, but there are 2}}
  %w = grouped_mm.dequantize %d, %s block [0, 1]
      : tensor<64x8xf8E4M3FN>, tensor<3x1x8xf32> -> tensor<64x8xbf16>
  %y = grouped_mm.matmul %x, %w offsets [5, 64]
      : tensor<4x64xbf16>, tensor<64x8xbf16> -> tensor<2x4x8xf32>
  return
}

// -----

func.func @offset_in_a_block(%x: tensor<4x64xbf16>, %d: tensor<64x8xf8E4M3FN>,
    %s: tensor<2x8xf32>) {
  %w = grouped_mm.dequantize %d, %s block [32, 1]
      : tensor<64x8xf8E4M3FN>, tensor<2x8xf32> -> tensor<64x8xbf16>
  // expected-error@+1 {{offset 16 of group 0 splits a block of scales: it must be a multiple of 32}}
  %y = grouped_mm.matmul %x, %w offsets [16, 64]
      : tensor<4x64xbf16>, tensor<64x8xbf16> -> tensor<2x4x8xf32>
  return
}

// -----

func.func @groups_without_offsets(%d: tensor<64x8xf8E4M3FN>, %s: tensor<2x1x8xf32>, %r: tensor<4xi32>) {
  // expected-error@+1 {{can only be the lhs or rhs of a grouped_mm.matmul, but grouped_mm.gather takes it}}
  %w = grouped_mm.dequantize %d, %s block [0, 1]
      : tensor<64x8xf8E4M3FN>, tensor<2x1x8xf32> -> tensor<64x8xbf16>
  %g = grouped_mm.gather %w[%r] dim 0 : tensor<64x8xbf16>, tensor<4xi32> -> tensor<4x8xbf16>
  return
}

// -----

func.func @gather_rank(%x: tensor<2x9x64xbf16>, %r: tensor<4xi32>) {
  // expected-error@+1 {{source must have rank 2}}
  %g = grouped_mm.gather %x[%r] dim 0 : tensor<2x9x64xbf16>, tensor<4xi32> -> tensor<4x64xbf16>
  return
}

// -----

func.func @gather_rows(%x: tensor<9x64xbf16>, %r: tensor<4xi64>) {
  // expected-error@+1 {{rows must be a vector of i32}}
  %g = grouped_mm.gather %x[%r] dim 0 : tensor<9x64xbf16>, tensor<4xi64> -> tensor<4x64xbf16>
  return
}

// -----

func.func @gather_encoded_rows(%x: tensor<9x64xbf16>,
    %r: tensor<4xi32, #grouped_mm.layout<column_major>>) {
  // expected-error@+1 {{rows takes no encoding}}
  %g = grouped_mm.gather %x[%r] dim 0 : tensor<9x64xbf16>, tensor<4xi32, #grouped_mm.layout<column_major>> -> tensor<4x64xbf16>
  return
}

// -----

func.func @gather_dim(%x: tensor<9x64xbf16>, %r: tensor<4xi32>) {
  // expected-error@+1 {{dim must be 0 or 1, not 2}}
  %g = grouped_mm.gather %x[%r] dim 2 : tensor<9x64xbf16>, tensor<4xi32> -> tensor<9x4xbf16>
  return
}

// -----

func.func @gather_shape(%x: tensor<9x64xbf16>, %r: tensor<5xi32>) {
  // expected-error@+1 {{result must be 5x64 and hold 'bf16'}}
  %g = grouped_mm.gather %x[%r] dim 0 : tensor<9x64xbf16>, tensor<5xi32> -> tensor<4x64xbf16>
  return
}

// -----

func.func @separate_operand(%x: tensor<4x64xbf16>,
    %w: tensor<2x64x8xbf16, #grouped_mm.separate<<row_major>>>) {
  // expected-error@+1 {{rhs is #grouped_mm.separate, which only a result of rank 3 can be}}
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16, #grouped_mm.separate<<row_major>>> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%d: tensor<2x8x64xi4>, %s: tensor<2x8x2xf8E8M0FNU>) {
  // expected-error @+1 {{hold f32, bf16 or f16}}
  %0 = grouped_mm.dequantize %d, %s block [1, 32]
      : tensor<2x8x64xi4>, tensor<2x8x2xf8E8M0FNU> -> tensor<2x8x64xbf16>
  return
}

// -----

func.func @f(%d: tensor<2x8x64xf4E2M1FN>, %s: tensor<2x8x2xbf16>, %o: tensor<2x8x2xi8>) {
  // expected-error @+1 {{takes a zero only for i4}}
  %0 = grouped_mm.dequantize %d, %s block [1, 32] zero %o : tensor<2x8x2xi8>
      : tensor<2x8x64xf4E2M1FN>, tensor<2x8x2xbf16> -> tensor<2x8x64xbf16>
  return
}

// -----

func.func @f(%d: tensor<2x8x64xi4>, %s: tensor<2x8x1xbf16>, %o: tensor<2x8x1xi8>) {
  // expected-error @+1 {{takes a zero only for i4}}
  %0 = grouped_mm.dequantize %d, %s block [1, 0] zero %o : tensor<2x8x1xi8>
      : tensor<2x8x64xi4>, tensor<2x8x1xbf16> -> tensor<2x8x64xbf16>
  return
}

// -----

func.func @f(%d: tensor<2x8x64xi4>, %s: tensor<2x8x2xbf16>, %o: tensor<2x8x1xi8>) {
  // expected-error @+1 {{zero must be 2x8x2 as the scale is}}
  %0 = grouped_mm.dequantize %d, %s block [1, 32] zero %o : tensor<2x8x1xi8>
      : tensor<2x8x64xi4>, tensor<2x8x2xbf16> -> tensor<2x8x64xbf16>
  return
}

// -----

func.func @f(%d: tensor<2x8x64xi4>, %s: tensor<2x8x2xbf16>, %o: tensor<2x8x2xf32>) {
  // expected-error @+1 {{zero must hold i8}}
  %0 = grouped_mm.dequantize %d, %s block [1, 32] zero %o : tensor<2x8x2xf32>
      : tensor<2x8x64xi4>, tensor<2x8x2xbf16> -> tensor<2x8x64xbf16>
  return
}

// -----

func.func @f(%d: tensor<2x8x64xi4>, %s: tensor<2x8x2xbf16>, %o: tensor<2x3x1xf32>) {
  // expected-error @+1 {{a factor with parts must divide}}
  %0 = grouped_mm.dequantize %d, %s block [1, 32] factor %o : tensor<2x3x1xf32>
      : tensor<2x8x64xi4>, tensor<2x8x2xbf16> -> tensor<2x8x64xbf16>
  return
}

// -----

func.func @f(%d: tensor<2x8x64xi4>, %s: tensor<2x8x2xbf16>, %o: tensor<2x1x4xf32>) {
  // expected-error @+1 {{a factor with parts must divide}}
  %0 = grouped_mm.dequantize %d, %s block [1, 32] factor %o : tensor<2x1x4xf32>
      : tensor<2x8x64xi4>, tensor<2x8x2xbf16> -> tensor<2x8x64xbf16>
  return
}

// -----

func.func @f(%d: tensor<2x8x64xi4>, %s: tensor<2x8x2xbf16>, %o: tensor<2x2x2xf32>) {
  // expected-error @+1 {{a factor with parts must divide}}
  %0 = grouped_mm.dequantize %d, %s block [1, 32] factor %o : tensor<2x2x2xf32>
      : tensor<2x8x64xi4>, tensor<2x8x2xbf16> -> tensor<2x8x64xbf16>
  return
}
