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
