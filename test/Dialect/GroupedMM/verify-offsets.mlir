// RUN: gg-opt %s --gg-verify-offsets --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @constant
// CHECK: grouped_mm.matmul %arg0, %arg1 offsets [3, 8] :
func.func @constant(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) -> tensor<8x32xbf16> {
  %offs = arith.constant dense<[3, 8]> : tensor<2xi32>
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<2xi32>
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return %y : tensor<8x32xbf16>
}

// CHECK-LABEL: @left_for_the_kernel
// CHECK: grouped_mm.matmul %arg0, %arg1 offsets %arg2
func.func @left_for_the_kernel(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>, %offs: tensor<2xi32>) -> tensor<8x32xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<2xi32>
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return %y : tensor<8x32xbf16>
}

// -----

func.func @uncovered(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  %offs = arith.constant dense<[3, 7]> : tensor<2xi64>
  // expected-error@+1 {{offsets end at 7 (group 1) but the extent is 8}}
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<2xi64>
      : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return
}

// -----

func.func @count(%x: tensor<2x8x16xbf16>, %w: tensor<2x16x32xbf16>) {
  %counts = arith.constant dense<[9, 1]> : tensor<2xi32>
  // expected-error@+1 {{count 9 of group 0 is not between 0 and the extent 8}}
  %y = grouped_mm.matmul %x, %w counts %counts : tensor<2xi32>
      : tensor<2x8x16xbf16>, tensor<2x16x32xbf16> -> tensor<2x8x32xbf16>
  return
}

// -----

// CHECK-LABEL: @computed
// CHECK: offsets [4, 8] :
// CHECK: offsets %{{.*}} : tensor<2xi32> :
// CHECK: offsets %{{.*}} : tensor<2xi32> tail zero
!x = tensor<8x4xf32>
!w = tensor<2x4x4xf32>
!ends = tensor<2xi32>
func.func @computed(%x: !x, %w: !w, %t: !ends) -> (!x, !x, !x) {
  %steps = linalg.generic {indexing_maps = [affine_map<(g) -> (g)>], iterator_types = ["parallel"]}
      outs(%t : !ends) {
  ^bb0(%unused: i32):
    %g = linalg.index 0 : index
    %i = arith.index_cast %g : index to i32
    %four = arith.constant 4 : i32
    %start = arith.muli %i, %four : i32
    %end = arith.addi %start, %four : i32
    linalg.yield %end : i32
  } -> !ends
  %a = grouped_mm.matmul %x, %w offsets %steps : !ends : !x, !w -> !x
  // A product that may wrap around can be anything.
  %three = arith.constant dense<3> : !ends
  %wrapping = arith.muli %t, %three : !ends
  %b = grouped_mm.matmul %x, %w offsets %wrapping : !ends : !x, !w -> !x
  %exact = arith.muli %t, %three overflow<nsw> : !ends
  %c = grouped_mm.matmul %x, %w offsets %exact : !ends tail zero : !x, !w -> !x
  return %a, %b, %c : !x, !x, !x
}

// -----

!x = tensor<100x4xf32>
!w = tensor<2x4x4xf32>
!ends = tensor<2xi32>
func.func @provably_wrong(%x: !x, %w: !w, %t: !ends, %n: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0 : i32
  %k = arith.constant 64 : i32
  %mask = arith.constant dense<-16> : !ends
  %padded = arith.andi %t, %mask : !ends
  // expected-error@+1 {{cannot end at the extent 100: the offset of group 1 is a multiple of 16}}
  %0 = grouped_mm.matmul %x, %w offsets %padded : !ends : !x, !w -> !x
  // expected-error@+1 {{the sum of the sizes is a multiple of 16}}
  %1 = grouped_mm.matmul %x, %w sizes %padded : !ends : !x, !w -> !x

  %empty = tensor.empty() : !ends
  %sums:2 = scf.for %g = %c0 to %c2 step %c1 iter_args(%ends = %empty, %sum = %zero) -> (!ends, i32) {
    %size = tensor.extract %padded[%g] : !ends
    %next = arith.addi %sum, %size : i32
    %more = tensor.insert %next into %ends[%g] : !ends
    scf.yield %more, %next : !ends, i32
  }
  // expected-error@+1 {{is a multiple of 16}}
  %2 = grouped_mm.matmul %x, %w offsets %sums#0 : !ends : !x, !w -> !x

  %bound = tensor.splat %k : !ends
  %bounded = linalg.min ins(%t, %bound : !ends, !ends) outs(%empty : !ends) -> !ends
  // expected-error@+1 {{cannot end at the extent 100: the offset of group 1 is at most 64}}
  %3 = grouped_mm.matmul %x, %w offsets %bounded : !ends : !x, !w -> !x

  %last = tensor.insert %k into %t[%c1] : !ends
  // expected-error@+1 {{the offset of group 1 is 64}}
  %4 = grouped_mm.matmul %x, %w offsets %last : !ends : !x, !w -> !x

  %above = arith.maxsi %n, %k : i32
  %falling = tensor.from_elements %above, %zero : !ends
  // expected-error@+1 {{group 1 is at most 0, below an offset before it, which is at least 64}}
  %5 = grouped_mm.matmul %x, %w offsets %falling : !ends tail zero : !x, !w -> !x

  %large = tensor.from_elements %above, %above : !ends
  // expected-error@+1 {{the sum of the sizes is at least 128, past the extent 100}}
  %6 = grouped_mm.matmul %x, %w sizes %large : !ends tail zero : !x, !w -> !x

  %hidden = tensor.cast %x : !x to tensor<?x4xf32>
  // expected-error@+1 {{offsets end at 64 (group 1) but the extent is 100}}
  %7 = grouped_mm.matmul %hidden, %w offsets [3, 64] : tensor<?x4xf32>, !w -> tensor<?x4xf32>

  %stored = arith.constant dense_resource<ends> : !ends
  // expected-error@+1 {{offset 200 of group 1 is past the extent 100}}
  %8:2 = grouped_mm.quantize %x block [1, 0] within %stored : !ends
      : !x -> tensor<100x4xf8E4M3FN>, tensor<100x1xf32>
  return
}
{-# dialect_resources: { builtin: { ends: "0x040000000A000000C8000000" } } #-}

// -----

func.func @told_afterwards(%x: tensor<?x4xf32>, %w: tensor<2x4x4xf32>) -> tensor<9x4xf32> {
  // expected-error@+1 {{offsets end at 8 (group 1) but the extent is 9}}
  %y = grouped_mm.matmul %x, %w offsets [3, 8] : tensor<?x4xf32>, tensor<2x4x4xf32> -> tensor<?x4xf32>
  %z = tensor.cast %y : tensor<?x4xf32> to tensor<9x4xf32>
  return %z : tensor<9x4xf32>
}
