// RUN: gg-opt %s --split-input-file --gg-inline-calls --gg-form-kernels --verify-diagnostics

!m = tensor<2x8x8xf32>
func.func @loop(%a: !m, %n: index) -> !m {
  %r = scf.for %i = %n to %n step %n iter_args(%s = %a) -> !m {
    // expected-error@+1 {{for loops and branches there is --gg-lower-to-runtime-calls}}
    %c = grouped_mm.matmul %s, %a : !m, !m -> !m
    scf.yield %c : !m
  }
  return %r : !m
}

// -----

!m = tensor<2x8x8xf32>
func.func @endless(%a: !m) -> !m {
  %c = grouped_mm.matmul %a, %a : !m, !m -> !m
  // expected-error@+1 {{must call another function that has a body}}
  %d = call @endless(%c) : (!m) -> !m
  return %d : !m
}

// -----

!m = tensor<2x8x8xf32>
func.func @effect(%a: !m, %memory: memref<f32>, %v: f32) -> !m {
  %c = grouped_mm.matmul %a, %a : !m, !m -> !m
  // expected-error@+1 {{has an effect}}
  memref.store %v, %memory[] : memref<f32>
  return %c : !m
}

// -----

func.func @unknown(%x: tensor<8x64xf32>) -> tensor<1xf32> {
  // expected-error@+1 {{dimension 0 of 'tensor<?xf32>' must be a dimension of an argument}}
  %parts = grouped_mm.amax %x : tensor<8x64xf32> -> tensor<?xf32>
  %c0 = arith.constant 0 : index
  %first = tensor.extract %parts[%c0] : tensor<?xf32>
  %y = tensor.from_elements %first : tensor<1xf32>
  return %y : tensor<1xf32>
}
