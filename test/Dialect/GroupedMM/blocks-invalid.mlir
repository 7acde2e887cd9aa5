// RUN: gg-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<?x8xf32>, %ids: tensor<?x2xi32>, %p: tensor<?x2xf32>, %u: tensor<2x8x4xf32>, %d: tensor<2x4x8xf32>) {
  // expected-error@+1 {{w_up must be 2x8x8, but is 2x8x4}}
  %y = grouped_mm.moe %x[%ids] weights %p up %u down %d as concatenated
      : (tensor<?x8xf32>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<2x8x4xf32>, tensor<2x4x8xf32>) -> tensor<?x8xf32> {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %ids: tensor<?x2xi32>, %p: tensor<?x2xf32>, %u: tensor<2x8x4xf32>, %d: tensor<2x4x8xf32>) {
  // expected-error@+1 {{as element, concatenated or interleaved}}
  %y = grouped_mm.moe %x[%ids] weights %p up %u down %d as row
      : (tensor<?x8xf32>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<2x8x4xf32>, tensor<2x4x8xf32>) -> tensor<?x8xf32> {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %ids: tensor<?x2xi32>, %p: tensor<?x2xf32>, %u: tensor<2x8x4xf32>, %d: tensor<2x?x8xf32>) {
  // expected-error@+1 {{w_down of G x I x H, all static}}
  %y = grouped_mm.moe %x[%ids] weights %p up %u down %d as element
      : (tensor<?x8xf32>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<2x8x4xf32>, tensor<2x?x8xf32>) -> tensor<?x8xf32> {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %ids: tensor<?x?xi32>, %p: tensor<?x2xf32>, %u: tensor<2x8x4xf32>, %d: tensor<2x4x8xf32>) {
  // expected-error@+1 {{top is static}}
  %y = grouped_mm.moe %x[%ids] weights %p up %u down %d as element
      : (tensor<?x8xf32>, tensor<?x?xi32>, tensor<?x2xf32>, tensor<2x8x4xf32>, tensor<2x4x8xf32>) -> tensor<?x8xf32> {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %ids: tensor<?x2xi32>, %p: tensor<?x2xf32>, %u: tensor<2x8x4xbf16>, %d: tensor<2x4x8xf32>) {
  // expected-error@+1 {{w_up must hold the type of x}}
  %y = grouped_mm.moe %x[%ids] weights %p up %u down %d as element
      : (tensor<?x8xf32>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<2x8x4xbf16>, tensor<2x4x8xf32>) -> tensor<?x8xf32> {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32, #grouped_mm.layout<column_major>>, %ids: tensor<?x2xi32>, %p: tensor<?x2xf32>, %u: tensor<2x8x4xf32>, %d: tensor<2x4x8xf32>) {
  // expected-error@+1 {{x must be row-major}}
  %y = grouped_mm.moe %x[%ids] weights %p up %u down %d as element
      : (tensor<?x8xf32, #grouped_mm.layout<column_major>>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<2x8x4xf32>, tensor<2x4x8xf32>) -> tensor<?x8xf32, #grouped_mm.layout<column_major>> {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %ids: tensor<?x2xi32>, %p: tensor<?x2xf32>, %u: tensor<2x8x4xf32>, %d: tensor<2x4x8xf32>) {
  // expected-error@+1 {{region must take 1 f32 values}}
  %y = grouped_mm.moe %x[%ids] weights %p up %u down %d as element
      : (tensor<?x8xf32>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<2x8x4xf32>, tensor<2x4x8xf32>) -> tensor<?x8xf32> {
  ^bb0(%h: f32, %more: f32):
    grouped_mm.yield %h
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %offsets: tensor<2xi32>, %w: tensor<2x8x8xf32>) {
  // expected-error@+1 {{lora_up needs two matrices}}
  %y = grouped_mm.moe sorted %x[%offsets] up %w down %w lora_up (%w) as element
      : (tensor<?x8xf32>, tensor<2xi32>, tensor<2x8x8xf32>, tensor<2x8x8xf32>, tensor<2x8x8xf32>) -> tensor<?x8xf32> {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %offsets: tensor<2xi32>, %w: tensor<2x8x8xf32>, %ids: tensor<?x2xi32>) {
  // expected-error@+1 {{needs weights, unless it is sorted}}
  %y = grouped_mm.moe %x[%ids] up %w down %w as element
      : (tensor<?x8xf32>, tensor<?x2xi32>, tensor<2x8x8xf32>, tensor<2x8x8xf32>) -> tensor<?x8xf32> {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %offsets: tensor<2xi32>, %w: tensor<2x8x8xf32>, %more: tensor<3xi32>) {
  // expected-error@+1 {{the offsets or counts must be 2, but is 3}}
  %y = grouped_mm.moe sorted %x[%more] up %w down %w as element
      : (tensor<?x8xf32>, tensor<3xi32>, tensor<2x8x8xf32>, tensor<2x8x8xf32>) -> tensor<?x8xf32> {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return
}
