// RUN: gg-opt %s --gg-select-config=target=sm_80 --split-input-file --verify-diagnostics

func.func @dynamic_top(%ids: tensor<?x?xi32>) {
  // expected-error@+1 {{ids must be T x top, where top is static and at least 1}}
  %h = grouped_mm.histogram %ids : tensor<?x?xi32> -> tensor<4x8xi32>
  return
}

// -----

func.func @no_parts(%ids: tensor<?x2xi32>) {
  // expected-error@+1 {{histogram must be P x G, both static and P at least 1}}
  %h = grouped_mm.histogram %ids : tensor<?x2xi32> -> tensor<0x8xi32>
  return
}

// -----

func.func @float_ids(%ids: tensor<?x2xf32>) {
  // expected-error@+1 {{ids must hold i32 or i64, not 'f32'}}
  %h = grouped_mm.histogram %ids : tensor<?x2xf32> -> tensor<4x8xi32>
  return
}

// -----

func.func @many_groups(%ids: tensor<?x2xi32>) {
  // expected-error@+1 {{histogram has a dimension of 20000000, past the limit of 16777216}}
  %h = grouped_mm.histogram %ids : tensor<?x2xi32> -> tensor<4x20000000xi32>
  return
}

// -----

func.func @dynamic_groups(%ids: tensor<?x2xi32>) {
  // expected-error@+1 {{offsets must have a static length}}
  %r:3 = grouped_mm.route %ids : tensor<?x2xi32> -> tensor<?xi32>, tensor<?xi32>, tensor<?x2xi32>
  return
}

// -----

func.func @few_rows(%ids: tensor<5x2xi32>) {
  // expected-error@+1 {{tokens must be 'tensor<10xi32>', but is 'tensor<9xi32>'}}
  %r:3 = grouped_mm.route %ids : tensor<5x2xi32> -> tensor<8xi32>, tensor<9xi32>, tensor<5x2xi32>
  return
}

// -----

func.func @many_ids(%ids: tensor<1000000000x2xi32>) {
  // expected-error@+1 {{has more ids than the limit of 1073741824}}
  %r:3 = grouped_mm.route %ids
      : tensor<1000000000x2xi32> -> tensor<8xi32>, tensor<?xi32>, tensor<?x2xi32>
  return
}

// -----

func.func @lost_weights(%ids: tensor<?x2xi32>, %w: tensor<?x2xf32>) {
  // expected-error@+1 {{has a fourth result exactly when it has weights}}
  %r:3 = grouped_mm.route %ids weights %w : tensor<?x2xf32>
      : tensor<?x2xi32> -> tensor<8xi32>, tensor<?xi32>, tensor<?x2xi32>
  return
}

// -----

func.func @other_groups(%ids: tensor<?x2xi32>, %h: tensor<4x7xi32>) {
  // expected-error@+1 {{offsets must be 'tensor<7xi32>', but is 'tensor<8xi32>'}}
  %r:3 = grouped_mm.route %ids histogram %h : tensor<4x7xi32>
      : tensor<?x2xi32> -> tensor<8xi32>, tensor<?xi32>, tensor<?x2xi32>
  return
}

// -----

func.func @other_columns(%rows: tensor<?x64xf16>, %at: tensor<?x2xi32>) {
  // expected-error@+1 {{result must be 'tensor<?x64xf16>'}}
  %y = grouped_mm.combine %rows[%at] : tensor<?x64xf16>, tensor<?x2xi32> -> tensor<?x32xf16>
  return
}

// -----

!rows = tensor<?x64xf16, #grouped_mm.layout<column_major>>
func.func @transposed(%rows: !rows, %at: tensor<?x2xi32>) {
  // expected-error@+1 {{rows must be row-major}}
  %y = grouped_mm.combine %rows[%at] : !rows, tensor<?x2xi32> -> tensor<?x64xf16>
  return
}

// -----

!at = tensor<?x2xi32, #grouped_mm.layout<row_major>>
func.func @encoded_positions(%rows: tensor<?x64xf32>, %at: !at) {
  // expected-error@+1 {{positions takes no encoding}}
  %y = grouped_mm.sum_rows %rows[%at] : tensor<?x64xf32>, !at -> tensor<?x2xf32>
  return
}

// -----

func.func @vector(%x: tensor<64xf32>) {
  // expected-error@+1 {{input must have rank 2}}
  %f = grouped_mm.amax %x : tensor<64xf32> -> tensor<1xf32>
  return
}

// -----

func.func @divisor(%x: tensor<4x64xf32>) {
  // expected-error@+1 {{needs a finite divisor of at least 1}}
  %f = grouped_mm.amax %x over 0.0 : tensor<4x64xf32> -> tensor<1xf32>
  return
}

// -----

func.func @block(%x: tensor<4x64xf32>) {
  // expected-error@+1 {{block must be [128, 128], or [1, n]}}
  %q:2 = grouped_mm.quantize %x block [32, 1]
      : tensor<4x64xf32> -> tensor<4x64xf8E4M3FN>, tensor<1x64xf32>
  return
}

// -----

func.func @swizzled_row(%x: tensor<4x64xf32>) {
  // expected-error@+1 {{cannot swizzle the scales of the block [1, 0]}}
  %q:2 = grouped_mm.quantize %x block [1, 0] swizzled
      : tensor<4x64xf32> -> tensor<4x64xf8E4M3FN>, tensor<1x1x512xf32>
  return
}

// -----

func.func @data_in_bytes(%x: tensor<4x64xf32>) {
  // expected-error@+1 {{data must be 'tensor<4x64xf4E2M1FN>', but is 'tensor<4x32xf4E2M1FN>'}}
  %q:2 = grouped_mm.quantize %x block [1, 32]
      : tensor<4x64xf32> -> tensor<4x32xf4E2M1FN>, tensor<4x2xf8E8M0FNU>
  return
}

// -----

func.func @half_a_byte(%x: tensor<4x33xf32>) {
  // expected-error@+1 {{data packs two elements in a byte, so it cannot have 33 columns}}
  %q:2 = grouped_mm.quantize %x block [1, 32]
      : tensor<4x33xf32> -> tensor<4x33xf4E2M1FN>, tensor<4x2xf8E8M0FNU>
  return
}

// -----

func.func @short_scale(%x: tensor<4x130xf32>) {
  // expected-error@+1 {{scale must be 'tensor<4x2xf32>', but is 'tensor<4x1xf32>'}}
  %q:2 = grouped_mm.quantize %x block [1, 128]
      : tensor<4x130xf32> -> tensor<4x130xf8E4M3FN>, tensor<4x1xf32>
  return
}

// -----

func.func @other_target(%x: tensor<4x64xf32>) {
  // expected-error@+1 {{the op was made for gfx942, not sm_80}}
  %f = grouped_mm.amax %x {target = "gfx942"} : tensor<4x64xf32> -> tensor<1xf32>
  return
}

// -----

func.func @a_count_for_each_matrix(%x: tensor<3x4x64xf32>, %n: tensor<2xi32>) {
  // expected-error@+1 {{counts must be 'tensor<3xi32>', but is 'tensor<2xi32>'}}
  %f = grouped_mm.amax %x within %n : tensor<2xi32> : tensor<3x4x64xf32> -> tensor<3x1xf32>
  return
}

// -----

func.func @offsets_as_a_factor(%x: tensor<4x64xf32>, %n: tensor<1xi32>) {
  // expected-error@+1 {{factor must hold f32}}
  %q:2 = grouped_mm.quantize %x block [1, 64] factor %n : tensor<1xi32>
      : tensor<4x64xf32> -> tensor<4x64xf8E4M3FN>, tensor<4x1xf32>
  return
}
