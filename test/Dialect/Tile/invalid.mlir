// RUN: gg-opt %s --split-input-file --verify-diagnostics

func.func @dot(%a: tensor<8x16xf32>, %b: tensor<8x16xf32>, %sums: tensor<8x16xf32>) {
  // expected-error@+1 {{needs tiles of M x K, K x N and M x N}}
  %c = tile.dot %a, %b, %sums : tensor<8x16xf32>, tensor<8x16xf32> -> tensor<8x16xf32>
  return
}

// -----

func.func @load(%x: memref<8x8xf32>, %i: index) {
  // expected-error@+1 {{must address a buffer of its kernel}}
  %t = tile.load %x[%i, %i] until [%i zero, %i zero] {multiple = 1 : i32} : memref<8x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @tiles(%i: index) {
  // expected-error@+1 {{must stand in a kernel}}
  tile.for_tiles %i x %i x %i {
  ^bb0(%group: index, %m: index, %n: index, %k: index, %end: index, %width: index):
  }
  return
}

// -----

func.func @kernel(%x: tensor<8x8xf32>) {
  // expected-error@+1 {{needs one buffer for each input, and one for each result}}
  %y = tile.kernel(%x : tensor<8x8xf32>) -> tensor<8x8xf32>
      attributes {buffers = [#tile.buffer<"lhs", "MK", 16>], config = {}} {
  ^bb0(%lhs: memref<8x8xf32>):
  }
  return
}

// -----

func.func @fill(%x: memref<8x8xf32>, %counts: memref<8xi32>, %i: index, %zero: f32) {
  // expected-error@+1 {{needs a buffer with groups for its counts}}
  tile.fill %zero, %x[%i, %i] until [%i zero, %i zero] past %counts : memref<8xi32> {multiple = 1 : i32} : f32, memref<8x8xf32>
  return
}
