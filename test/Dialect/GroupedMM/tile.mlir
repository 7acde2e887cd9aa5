// RUN: gg-opt %s --gg-tile | FileCheck %s --implicit-check-not=grouped_mm.matmul

// CHECK-LABEL: @forward
// CHECK: tile.kernel
// CHECK: %[[ROWS:.*]] = memref.dim %lhs
// CHECK: %[[OK:.*]] = tile.check %offsets within %[[ROWS]]
// CHECK: scf.if %[[OK]]
// CHECK:   tile.for_tiles {{.*}} ragged m by %offsets
// CHECK:     %[[SUMS:.*]] = scf.for %[[K:[a-z0-9]*]] =
// CHECK:       arith.subi %end, %m
// CHECK:       %[[X:.*]] = memref.subview %lhs[%m, %[[K]]]
// CHECK:       %[[A:.*]] = tile.pad %[[X]]
// CHECK:       %[[W:.*]] = memref.subview %rhs[%group, %[[K]], %n]
// CHECK:       %[[B:.*]] = tile.pad %[[W]]
// CHECK:       tile.dot %[[A]], %[[B]]
// CHECK:     %[[Y:.*]] = arith.truncf %[[SUMS]]
// CHECK:     tile.crop %[[Y]]
// CHECK: scf.if %[[OK]]
// CHECK:   %[[ZERO:.*]] = arith.constant 0.0{{.*}} : bf16
// CHECK:   tile.fill %[[ZERO]]
// CHECK: else
// CHECK:   %[[NAN:.*]] = arith.constant 0x7FC0 : bf16
// CHECK:   tile.fill %[[NAN]]
func.func @forward(%x: tensor<?x72xbf16>, %w: tensor<8x72x40xbf16>, %offs: tensor<8xi32>) -> tensor<?x40xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
      : tensor<?x72xbf16>, tensor<8x72x40xbf16> -> tensor<?x40xbf16>
  return %y : tensor<?x40xbf16>
}

// Offsets that the verifier has seen need no check, and leave nothing to fill.
// CHECK-LABEL: @proven
// CHECK: %[[TABLE:.*]] = tile.table [3, 8]
// CHECK-NOT: tile.check
// CHECK: tile.for_tiles {{.*}} by %[[TABLE]]
// CHECK-NOT: tile.fill
func.func @proven(%x: tensor<8x16xbf16>, %w: tensor<2x16x32xbf16>) -> tensor<8x32xbf16> {
  %y = grouped_mm.matmul %x, %w offsets [3, 8] : tensor<8x16xbf16>, tensor<2x16x32xbf16> -> tensor<8x32xbf16>
  return %y : tensor<8x32xbf16>
}

// An empty group adds exactly zero, whatever alpha holds; bad offsets leave the result as it was.
// CHECK-LABEL: @weight_gradient
// CHECK: tile.check %offsets cover
// CHECK: tile.for_tiles {{.*}} ragged k
// CHECK:   scf.for %{{.*}} = %k to %end
// CHECK:   %[[SCALED:.*]] = arith.mulf
// CHECK:   %[[ANY:.*]] = arith.cmpi slt, %k, %end
// CHECK:   %[[KEPT:.*]] = arith.select %[[ANY]], %[[SCALED]]
// CHECK:   memref.subview %result[%group, %m, %n]
// CHECK:   %[[OLD:.*]] = tile.pad
// CHECK:   arith.addf %[[KEPT]], %[[OLD]]
// CHECK-NOT: tile.fill
// CHECK: } else {
// CHECK:   %[[NAN:.*]] = arith.constant 0x7FC00000 : f32
// CHECK:   tile.fill %[[NAN]], %result
func.func @weight_gradient(%x: tensor<16x?xf16>, %dy: tensor<?x32xf16>, %offs: tensor<4xi64>,
                           %alpha: tensor<4xf32>, %sum: tensor<4x16x32xf32>) -> tensor<4x16x32xf32> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<4xi64> alpha %alpha : tensor<4xf32>
      accumulate %sum : tensor<4x16x32xf32> : tensor<16x?xf16>, tensor<?x32xf16> -> tensor<4x16x32xf32>
  return %dw : tensor<4x16x32xf32>
}

// CHECK-LABEL: @masked
// CHECK: tile.check %counts counts
// CHECK: tile.spread %bias[%group, %n] {{.*}} along n
// CHECK: tile.crop
// CHECK: tile.fill %{{.*}}, %result[{{.*}} past %counts
// CHECK: } else {
// CHECK: tile.fill
// CHECK-NOT: past
func.func @masked(%x: tensor<4x8x16xbf16>, %w: tensor<4x16x32xbf16>, %counts: tensor<4xi32>,
                  %bias: tensor<4x32xbf16>) -> tensor<4x8x32xbf16> {
  %y = grouped_mm.matmul %x, %w counts %counts : tensor<4xi32> bias %bias : tensor<4x32xbf16>
      : tensor<4x8x16xbf16>, tensor<4x16x32xbf16> -> tensor<4x8x32xbf16>
  return %y : tensor<4x8x32xbf16>
}
