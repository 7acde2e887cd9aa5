// RUN: gg-opt %s | gg-opt | FileCheck %s
// RUN: gg-opt %s --emit-bytecode | gg-opt | FileCheck %s
// RUN: gg-opt %s --mlir-print-op-generic | gg-opt | FileCheck %s

#columns = #grouped_mm.layout<column_major>

// CHECK-LABEL: @static_offsets
// CHECK: grouped_mm.matmul %arg0, %arg1 offsets [176, 416, 2176] : tensor<2176x256xbf16>, tensor<3x256x512xbf16> -> tensor<2176x512xbf16>
func.func @static_offsets(%x: tensor<2176x256xbf16>, %w: tensor<3x256x512xbf16>) -> tensor<2176x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets [176, 416, 2176] tail reject
      : tensor<2176x256xbf16>, tensor<3x256x512xbf16> -> tensor<2176x512xbf16>
  return %y : tensor<2176x512xbf16>
}

// CHECK-LABEL: @spare_rows
// CHECK: offsets %arg2 : tensor<8xi32> tail zero {expected_rows = 64 : i64} : tensor<?x256xbf16>
func.func @spare_rows(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero {expected_rows = 64}
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}

// CHECK-LABEL: @weight_gradient
// CHECK: offsets %arg2 : tensor<?xi64> alpha %arg3 : tensor<?xf32> accumulate %arg4 : tensor<?x16x32xf32>
// CHECK-SAME: tensor<16x?xf16, #grouped_mm.layout<column_major>>, tensor<?x32xf16> -> tensor<?x16x32xf32>
func.func @weight_gradient(%x: tensor<16x?xf16, #columns>, %dy: tensor<?x32xf16>, %offs: tensor<?xi64>,
                           %alpha: tensor<?xf32>, %sum: tensor<?x16x32xf32>) -> tensor<?x16x32xf32> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<?xi64>
      accumulate %sum : tensor<?x16x32xf32> alpha %alpha : tensor<?xf32>
      : tensor<16x?xf16, #columns>, tensor<?x32xf16> -> tensor<?x16x32xf32>
  return %dw : tensor<?x16x32xf32>
}

// CHECK-LABEL: @ragged_columns
// CHECK: offsets [0, 3] tail zero bias %arg2 : tensor<2x5xf32>
// CHECK-SAME: tensor<7x9xf32, #grouped_mm.layout<row_major, align = 4>>
func.func @ragged_columns(%w: tensor<2x5x7xf32>, %x: tensor<7x9xf32, #grouped_mm.layout<row_major, align = 4>>,
                          %bias: tensor<2x5xf32>) -> tensor<5x9xf32> {
  %y = grouped_mm.matmul %w, %x offsets [0, 3] tail zero bias %bias : tensor<2x5xf32>
      : tensor<2x5x7xf32>, tensor<7x9xf32, #grouped_mm.layout<row_major, align = 4>> -> tensor<5x9xf32>
  return %y : tensor<5x9xf32>
}

// CHECK-LABEL: @masked
// CHECK: grouped_mm.matmul %arg0, %arg1 counts %arg2 : tensor<4xi32> :
func.func @masked(%x: tensor<4x8x16xbf16>, %w: tensor<4x16x32xbf16>, %counts: tensor<4xi32>) -> tensor<4x8x32xbf16> {
  %y = grouped_mm.matmul %x, %w counts %counts : tensor<4xi32>
      : tensor<4x8x16xbf16>, tensor<4x16x32xbf16> -> tensor<4x8x32xbf16>
  return %y : tensor<4x8x32xbf16>
}
