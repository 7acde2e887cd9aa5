// RUN: gg-opt %s --gg-tile --gg-mask | FileCheck %s --implicit-check-not=tile.pad \
// RUN:   --implicit-check-not=tile.crop --implicit-check-not=memref.subview

// CHECK-LABEL: @forward
// CHECK: scf.for %[[K:[a-z0-9]*]] =
// CHECK: tile.load %lhs[%m, %[[K]]] until [%end zero, %c72 zero] {multiple = 8
// CHECK: tile.load %rhs[%group, %[[K]], %n] until [%c72 zero, %c36 zero] {multiple = 4
// CHECK: tile.store %{{.*}}, %result[%m, %n] until [%end zero, %c36 zero] {multiple = 4
func.func @forward(%x: tensor<?x72xbf16>, %w: tensor<8x72x36xbf16>, %offs: tensor<8xi32>) -> tensor<?x36xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32>
      : tensor<?x72xbf16>, tensor<8x72x36xbf16> -> tensor<?x36xbf16>
  return %y : tensor<?x36xbf16>
}

// A ragged contraction bounds both operands. Nothing is known of where it starts along a row.
// CHECK-LABEL: @weight_gradient
// CHECK: tile.load %lhs{{.*}} until [%c16 zero, %end zero] {multiple = 1
// CHECK: tile.load %rhs{{.*}} until [%end zero, %c32 zero] {multiple = 8
func.func @weight_gradient(%x: tensor<16x?xf16>, %dy: tensor<?x32xf16>, %offs: tensor<4xi32>) -> tensor<4x16x32xf16> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<4xi32>
      : tensor<16x?xf16>, tensor<?x32xf16> -> tensor<4x16x32xf16>
  return %dw : tensor<4x16x32xf16>
}
