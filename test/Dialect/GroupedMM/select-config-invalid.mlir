// RUN: gg-opt %s --gg-select-config=target=sm_90a --split-input-file --verify-diagnostics

func.func @unknown_key(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{config has the key "stage"}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] {config = {stage = 3}}
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @out_of_range(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{config's cluster must be an integer from 1 to 2}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] {config = {cluster = 3}}
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @wrong_kind(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{config's split must be one of fixed, even, equal}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] {config = {split = 1}}
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @other_target(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{config was made for gfx942, not sm_90a}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] {config = {target = "gfx942"}}
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @unknown_target(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{unknown target 'sm_1'}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] {config = {target = "sm_1"}}
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @too_many_stages(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{the stages must fit the target's shared memory}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] {config = {stages = 32, tile_m = 64, tile_n = 64}}
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @uneven_step(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{width_step must divide the tile}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] {config = {tile_m = 64, width_step = 48}}
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @misaligned(%x: tensor<8x16xbf16, #grouped_mm.layout<row_major, align = 2>>, %w: tensor<2x16x32xbf16>) {
  // expected-error@+1 {{bulk copies need 16-byte alignment}}
  %y = grouped_mm.matmul %x, %w offsets [4, 8] {config = {instruction = "wgmma_64x8x16"}}
      : tensor<8x16xbf16, #grouped_mm.layout<row_major, align = 2>>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}
