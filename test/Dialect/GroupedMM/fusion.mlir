// What joins a matmul's kernel, and what is left for a kernel of its own.

// RUN: gg-opt %s --gg-tile | FileCheck %s

!x = tensor<?x256xbf16>
!w = tensor<4x256x256xbf16>
!codes = tensor<?x256xf8E4M3FN>
!rows = tensor<?xi32>
!ends = tensor<4xi32>

// CHECK-LABEL: @gathered_codes
// CHECK: #tile.buffer<"lhs", "SK">, {{.*}} #tile.buffer<"lhs_scale", "SK" blocks[1, 128]>
// CHECK: %[[ROWS:.*]] = tile.indexed %lhs[%lhs_rows]
// CHECK: tile.scaled %[[ROWS]] by %lhs_scale
// CHECK-NOT: grouped_mm.
func.func @gathered_codes(%codes: !codes, %scales: tensor<?x2xf32>, %rows: !rows, %w: !w, %ends: !ends) -> !x {
  %x = grouped_mm.dequantize %codes, %scales block [1, 128] : !codes, tensor<?x2xf32> -> !x
  %sorted = grouped_mm.gather %x[%rows] dim 0 : !x, !rows -> !x
  %y = grouped_mm.matmul %sorted, %w offsets %ends : !ends : !x, !w -> !x
  return %y : !x
}

// CHECK-LABEL: @rows_that_share_scales
// CHECK: grouped_mm.dequantize
// CHECK: tile.indexed
// CHECK-NOT: tile.scaled
func.func @rows_that_share_scales(%codes: !codes, %scales: tensor<?x2xf32>, %rows: !rows, %w: !w, %ends: !ends) -> !x {
  %x = grouped_mm.dequantize %codes, %scales block [128, 128] : !codes, tensor<?x2xf32> -> !x
  %sorted = grouped_mm.gather %x[%rows] dim 0 : !x, !rows -> !x
  %y = grouped_mm.matmul %sorted, %w offsets %ends : !ends : !x, !w -> !x
  return %y : !x
}

// The tile holds whole blocks. Rows that no group covers get the least scale.
// CHECK-LABEL: @quantized
// CHECK: tile.encode %{{.*}} : tensor<128x256xbf16> -> tensor<128x256xf8E4M3FN>, tensor<128x2xf32>
// CHECK: tile.fill %c0_i8{{.*}}, %result[
// CHECK: %[[LEAST:.*]] = arith.constant 1.17549435E-38 : f32
// CHECK: tile.fill %[[LEAST]], %result1[
// CHECK-NOT: grouped_mm.
func.func @quantized(%x: !x, %w: !w, %ends: !ends) -> (!codes, tensor<?x2xf32>) {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends tail zero : !x, !w -> !x
  %codes, %scales = grouped_mm.quantize %y block [1, 128] : !x -> !codes, tensor<?x2xf32>
  return %codes, %scales : !codes, tensor<?x2xf32>
}

// CHECK-LABEL: @blocks_that_no_tile_holds
// CHECK-NOT: tile.encode
// CHECK-COUNT-2: grouped_mm.quantize
func.func @blocks_that_no_tile_holds(%x: !x, %w: !w, %ends: !ends) -> (!codes, !codes) {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends : !x, !w -> !x
  %row:2 = grouped_mm.quantize %y block [1, 0] : !x -> !codes, tensor<?x1xf32>
  %square:2 = grouped_mm.quantize %y block [128, 128] : !x -> !codes, tensor<?x2xf32>
  return %row#0, %square#0 : !codes, !codes
}
