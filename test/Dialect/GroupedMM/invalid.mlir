// RUN: gg-opt %s --split-input-file --verify-diagnostics

func.func @uncovered(%x: tensor<2176x16xbf16>, %w: tensor<8x16x32xbf16>) {
  // expected-error@+1 {{offsets end at 2096 (group 7) but the extent is 2176: 80 rows [2096, 2176) belong to no group; cover them, or allow spare rows with `tail zero`}}
  %y = grouped_mm.matmul %x, %w offsets [176, 416, 736, 992, 1296, 1584, 1840, 2096]
      : tensor<2176x16xbf16>, tensor<8x16x32xbf16> -> tensor<2176x32xbf16>
  return
}

// -----

func.func @falling(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{offset 3 of group 1 falls below the offset before it}}
  %y = grouped_mm.matmul %x, %w offsets [5, 3] tail zero
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @negative(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{offset -1 of group 0 is negative}}
  %y = grouped_mm.matmul %x, %w offsets [-1, 8]
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @too_large(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{offset 9 of group 1 is past the extent 8}}
  %y = grouped_mm.matmul %x, %w offsets [4, 9] tail zero
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @uncovered_sum(%x: tensor<8x16xbf16>, %w: tensor<16x32xbf16>) {
  // expected-error@+1 {{offsets end at 15 (group 1) but the extent is 16}}
  %y = grouped_mm.matmul %x, %w offsets [4, 15]
      : tensor<8x16xbf16>, tensor<16x32xbf16> -> tensor<2x8x32xbf16>
  return
}

// -----

func.func @too_few(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{has 1 offsets for 2 groups}}
  %y = grouped_mm.matmul %x, %w offsets [8]
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @too_many(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>, %o: tensor<3xi32>) {
  // expected-error@+1 {{has 3 offsets for 2 groups}}
  %y = grouped_mm.matmul %x, %w offsets %o : tensor<3xi32>
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @no_offsets(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{needs offsets when an operand has rank 2}}
  %y = grouped_mm.matmul %x, %w
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @offsets_in_a_batch(%x: tensor<2x8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{takes no offsets and no tail policy when both operands have rank 3}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<2x8x16xbf16>, tensor<2x16x32xbf16> -> tensor<2x8x32xbf16>
  return
}

// -----

func.func @counts_without_a_batch(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>, %o: tensor<2xi32>) {
  // expected-error@+1 {{takes counts only when both operands have rank 3}}
  %y = grouped_mm.matmul %x, %w counts %o : tensor<2xi32>
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @float_offsets(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>, %o: tensor<2xf32>) {
  // expected-error@+1 {{offsets must hold i32 or i64, not 'f32'}}
  %y = grouped_mm.matmul %x, %w offsets %o : tensor<2xf32>
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @depth(%x: tensor<8x16xbf16>, %w: tensor<2x24x32xbf16>) {
  // expected-error@+1 {{shapes do not match: K is 16 in lhs but 24 in rhs}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<8x16xbf16>, tensor<2x24x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @result_shape(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{shapes do not match: N is 32 in rhs but 40 in result}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x40xbf16>
  return
}

// -----

func.func @result_rank(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{result must have rank 2 (MN) in this form}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<2x8x32xbf16>
  return
}

// -----

func.func @operand_rank(%x: tensor<16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{lhs must have rank 2 or 3}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @mixed_types(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xf16>) {
  // expected-error@+1 {{element types do not match: lhs holds 'bf16' but rhs 'f16'}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<8x16xbf16>, tensor<2x16x32xf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @integers(%x: tensor<8x16xi8>, %w: tensor<2x16x32xi8>) {
  // expected-error@+1 {{lhs must hold bf16, f16 or f32, not 'i8'}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<8x16xi8>, tensor<2x16x32xi8> -> tensor<8x32xbf16>
  return
}

// -----

func.func @bias_groups(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>, %b: tensor<3x32xf32>) {
  // expected-error@+1 {{bias has 3 groups, but there are 2}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] bias %b : tensor<3x32xf32>
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @accumulate_type(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>, %s: tensor<8x32xf32>) {
  // expected-error@+1 {{which must be the result's type}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] accumulate %s : tensor<8x32xf32>
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @foreign_encoding(%x: tensor<8x16xbf16, "other">, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{which is no #grouped_mm.layout}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<8x16xbf16, "other">, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @alignment(%x: tensor<8x16xf32, #grouped_mm.layout<row_major, align = 2>>, %w: tensor<2x16x32xf32>) {
  // expected-error@+1 {{lhs is aligned to 2 bytes, less than one}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<8x16xf32, #grouped_mm.layout<row_major, align = 2>>, tensor<2x16x32xf32> -> tensor<8x32xbf16>
  return
}

// -----

func.func @limit(%x: tensor<8x16xbf16>, %w: tensor<2x16x2000000000xbf16>) {
  // expected-error@+1 {{N is 2000000000 in rhs, past the limit of 1073741824}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8]
      : tensor<8x16xbf16>, tensor<2x16x2000000000xbf16> -> tensor<8x2000000000xbf16>
  return
}
