// RUN: gg-opt %s --split-input-file --gg-pipeline=target=sm_90a \
// RUN:   | FileCheck %s --implicit-check-not=l2_cache_hint
// RUN: not gg-opt %s --split-input-file --gg-pipeline=target=sm_80 2>&1 | FileCheck %s --check-prefix=AMPERE

// Only the weights are read once, whichever operand they are.
// CHECK: llvm.func @gg_forward
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} box[%{{[0-9]+}}, %{{[0-9]+}}]{{ *}}:
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} box[%{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}}] l2_cache_hint
!x = tensor<?x256xbf16>
!w = tensor<8x256x128xbf16, #grouped_mm.layout<column_major>>
func.func @forward(%x: !x, %w: !w, %offs: tensor<8xi32>) -> tensor<?x128xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32>
      {expected_rows = 16, config = {width_step = 32}} : !x, !w -> tensor<?x128xbf16>
  return %y : tensor<?x128xbf16>
}

// -----

// CHECK: llvm.func @gg_transposed
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} box[%{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}}] l2_cache_hint
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global
// AMPERE: evict_weights and evict_result need bulk copies
!w = tensor<8x128x256xbf16>
!x = tensor<256x?xbf16, #grouped_mm.layout<column_major>>
func.func @transposed(%w: !w, %x: !x, %offs: tensor<8xi32>) -> tensor<128x?xbf16> {
  %y = grouped_mm.matmul %w, %x offsets %offs : tensor<8xi32>
      {expected_rows = 16, config = {evict_weights = true, tile_n = 32, width_step = 32}}
      : !w, !x -> tensor<128x?xbf16>
  return %y : tensor<128x?xbf16>
}

// -----

// CHECK: llvm.func @gg_weight_gradient
// CHECK-COUNT-2: nvvm.cp.async.bulk.tensor.global.shared.cta {{.*}} l2_cache_hint
!x = tensor<64x?xbf16, #grouped_mm.layout<column_major>>
!dy = tensor<?x128xbf16>
func.func @weight_gradient(%x: !x, %dy: !dy, %offs: tensor<8xi32>) -> tensor<8x64x128xbf16> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<8xi32>
      {expected_rows = 512, config = {defer = false}} : !x, !dy -> tensor<8x64x128xbf16>
  return %dw : tensor<8x64x128xbf16>
}
