// RUN: gg-opt %s --split-input-file --verify-diagnostics

func.func @no_matmul(%y: tensor<4x8xf32>) {
  // expected-error@+1 {{must have the result of a grouped_mm.matmul as its first input}}
  %z = grouped_mm.epilogue (%y) as [element] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @no_results(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{needs at least one input and one result}}
  grouped_mm.epilogue (%y) as [element] to []
      : (tensor<4x8xf32>) -> () {
  ^bb0(%a: f32):
    grouped_mm.yield
  }
  return
}

// -----

func.func @too_many_parts(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{needs one part for each input and for each result}}
  %z = grouped_mm.epilogue (%y) as [element, row] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @product_as_row(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{takes the product as element, concatenated or interleaved}}
  %z = grouped_mm.epilogue (%y) as [row] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @sums_in(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{takes no input as sums}}
  %z = grouped_mm.epilogue (%y) as [sums] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @row_out(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{gives no result as a row or a column}}
  %z = grouped_mm.epilogue (%y) as [element] to [row]
      : (tensor<4x8xf32>) -> (tensor<4xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @accumulates(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>, %c: tensor<4x8xf32>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4] accumulate %c : tensor<4x8xf32>
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{cannot follow a matmul that has `accumulate`}}
  %z = grouped_mm.epilogue (%y) as [element] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @separate(%x: tensor<4x64xbf16>, %w: tensor<64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 64]
      : tensor<4x64xbf16>, tensor<64x8xbf16> -> tensor<2x4x8xf32, #grouped_mm.separate<<row_major>>>
  // expected-error@+1 {{cannot follow a matmul whose result is #grouped_mm.separate}}
  %z = grouped_mm.epilogue (%y) as [element] to [element]
      : (tensor<2x4x8xf32, #grouped_mm.separate<<row_major>>>) -> (tensor<2x4x8xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @pairs_in_a_gradient(%x: tensor<4x64xbf16>, %w: tensor<64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 64]
      : tensor<4x64xbf16>, tensor<64x8xbf16> -> tensor<2x4x8xf32>
  // expected-error@+1 {{cannot pair or sum columns where offsets split N or K}}
  %z = grouped_mm.epilogue (%y) as [interleaved] to [element]
      : (tensor<2x4x8xf32>) -> (tensor<2x4x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @open_width(%x: tensor<4x64xbf16>, %w: tensor<2x64x?xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x?xbf16> -> tensor<4x?xf32>
  // expected-error@+1 {{needs a static number of columns}}
  %z = grouped_mm.epilogue (%y) as [element] to [sums]
      : (tensor<4x?xf32>) -> (tensor<4x?xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @odd_width(%x: tensor<4x64xbf16>, %w: tensor<2x64x7xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x7xbf16> -> tensor<4x7xf32>
  // expected-error@+1 {{cannot pair the product's 7 columns}}
  %z = grouped_mm.epilogue (%y) as [concatenated] to [element]
      : (tensor<4x7xf32>) -> (tensor<4x3xf32>) {
  ^bb0(%a: f32, %b: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @result_shape(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{result 0 (element) must be 4x4}}
  %z = grouped_mm.epilogue (%y) as [concatenated] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @sums_shape(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{result 0 (sums) must be 4x1}}
  %z = grouped_mm.epilogue (%y) as [element] to [sums]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @column_shape(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>, %c: tensor<4xf32>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{input 1 (column) must be 8 or 2x8}}
  %z = grouped_mm.epilogue (%y, %c) as [element, column] to [element]
      : (tensor<4x8xf32>, tensor<4xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @static_beside_dynamic(%x: tensor<?x64xbf16>, %w: tensor<2x64x8xbf16>,
    %c: tensor<4xf32>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<?x64xbf16>, tensor<2x64x8xbf16> -> tensor<?x8xf32>
  // expected-error@+1 {{input 1 (row) must be ? or 2x?}}
  %z = grouped_mm.epilogue (%y, %c) as [element, row] to [element]
      : (tensor<?x8xf32>, tensor<4xf32>) -> (tensor<?x8xf32>) {
  ^bb0(%a: f32, %b: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @input_type(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>, %c: tensor<4xi32>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{input 1 must hold bf16, f16 or f32}}
  %z = grouped_mm.epilogue (%y, %c) as [element, row] to [element]
      : (tensor<4x8xf32>, tensor<4xi32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @encoded_row(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>,
    %c: tensor<4xf32, #grouped_mm.layout<column_major>>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{input 1 takes no encoding}}
  %z = grouped_mm.epilogue (%y, %c) as [element, row] to [element]
      : (tensor<4x8xf32>, tensor<4xf32, #grouped_mm.layout<column_major>>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @arguments(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{region must take 1 f32 values}}
  %z = grouped_mm.epilogue (%y) as [element] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32):
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @yielded(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{region must end in a grouped_mm.yield of 1 values}}
  %z = grouped_mm.epilogue (%y) as [element] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
    grouped_mm.yield %a, %a
  }
  return
}

// -----

func.func @foreign_op(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  %z = grouped_mm.epilogue (%y) as [element] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
  // expected-error@+1 {{cannot be in an epilogue, which takes arith and math ops}}
    %u = llvm.mlir.undef : f32
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @vector(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  %z = grouped_mm.epilogue (%y) as [element] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
  // expected-error@+1 {{must work on scalars}}
    %v = arith.constant dense<1.0> : vector<2xf32>
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @rounding(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  %z = grouped_mm.epilogue (%y) as [element] to [element]
      : (tensor<4x8xf32>) -> (tensor<4x8xf32>) {
  ^bb0(%a: f32):
  // expected-error@+1 {{cannot scale or choose its rounding}}
    %h = arith.truncf %a upward : f32 to f16
    grouped_mm.yield %a
  }
  return
}

// -----

func.func @scatter_form(%x: tensor<4x64xbf16>, %w: tensor<64x8xbf16>, %i: tensor<9x8xf32>,
    %r: tensor<4xi32>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 64]
      : tensor<4x64xbf16>, tensor<64x8xbf16> -> tensor<2x4x8xf32>
  // expected-error@+1 {{value must have rank 2}}
  %o = grouped_mm.scatter %y into %i[%r] : tensor<2x4x8xf32>, tensor<4xi32> -> tensor<9x8xf32>
  return
}

// -----

func.func @scatter_columns(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>, %i: tensor<9x8xbf16>,
    %r: tensor<4xi32>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{into must be a matrix of 8 columns and hold 'f32'}}
  %o = grouped_mm.scatter %y into %i[%r] : tensor<4x8xf32>, tensor<4xi32> -> tensor<9x8xbf16>
  return
}

// -----

func.func @scatter_rows(%x: tensor<4x64xbf16>, %w: tensor<2x64x8xbf16>, %i: tensor<9x8xf32>,
    %r: tensor<9xi32>) {
  %y = grouped_mm.matmul %x, %w offsets [1, 4]
      : tensor<4x64xbf16>, tensor<2x64x8xbf16> -> tensor<4x8xf32>
  // expected-error@+1 {{rows must have one entry for each of the 4 rows}}
  %o = grouped_mm.scatter %y into %i[%r] : tensor<4x8xf32>, tensor<9xi32> -> tensor<9x8xf32>
  return
}
