// The ops on rows print as they parse, and become kernels of lane-level ops.

// RUN: gg-opt %s | gg-opt | FileCheck %s
// RUN: gg-opt %s --mlir-print-op-generic | gg-opt --emit-bytecode | gg-opt | FileCheck %s
// RUN: gg-opt %s --gg-select-config=target=gfx942 --gg-lower-rows | gg-opt \
// RUN:   | FileCheck %s --check-prefixes=KERNEL,GPU --implicit-check-not=grouped_mm.route
// RUN: gg-opt %s --gg-lower-rows | FileCheck %s --check-prefix=KERNEL --implicit-check-not=tile.barrier
// RUN: gg-opt %s --gg-pipeline=target=sm_90a | FileCheck %s --check-prefix=HOPPER

// HOPPER-COUNT-9: nvvm.griddepcontrol wait

// CHECK-LABEL: @histogram
// CHECK: grouped_mm.histogram %arg0 : tensor<?x8xi64> -> tensor<64x128xi32>
// KERNEL-LABEL: @histogram
// GPU: launch = #tile.launch<target = "gfx942", warps = 4>, shared_bytes = 2048
// KERNEL: tile.start
// One vote for the lanes that count, and one for each bit of a group.
// GPU-COUNT-8: tile.ballot
// GPU-NOT: tile.ballot
// GPU: tile.barrier
func.func @histogram(%ids: tensor<?x8xi64>) -> tensor<64x128xi32> {
  %h = grouped_mm.histogram %ids : tensor<?x8xi64> -> tensor<64x128xi32>
  return %h : tensor<64x128xi32>
}

// CHECK-LABEL: @route_few
// CHECK: grouped_mm.route %arg0 weights %arg1 : tensor<?x8xbf16> : tensor<?x8xi32> -> tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>, tensor<?xf32>
// KERNEL-LABEL: @route_few
// KERNEL: #tile.buffer<"ids", "RJ" blocks[8, 1]>
// KERNEL-SAME: shared_bytes = 0
// KERNEL-NOT: tile.barrier
// KERNEL: tile.global_store {{.*}}%sorted
func.func @route_few(%ids: tensor<?x8xi32>, %w: tensor<?x8xbf16>)
    -> (tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>, tensor<?xf32>) {
  %r:4 = grouped_mm.route %ids weights %w : tensor<?x8xbf16>
      : tensor<?x8xi32> -> tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>, tensor<?xf32>
  return %r#0, %r#1, %r#2, %r#3 : tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>, tensor<?xf32>
}

// CHECK-LABEL: @route_many
// CHECK: grouped_mm.route %arg0 histogram %arg1 : tensor<64x128xi32> :
// KERNEL-LABEL: @route_many
// KERNEL: tile.global_load %histogram
// KERNEL: tile.global_store {{.*}}%offsets
// KERNEL: tile.global_store {{.*}}%positions
func.func @route_many(%ids: tensor<8192x8xi64>, %h: tensor<64x128xi32>)
    -> (tensor<128xi32>, tensor<65536xi32>, tensor<8192x8xi32>) {
  %r:3 = grouped_mm.route %ids histogram %h : tensor<64x128xi32>
      : tensor<8192x8xi64> -> tensor<128xi32>, tensor<65536xi32>, tensor<8192x8xi32>
  return %r#0, %r#1, %r#2 : tensor<128xi32>, tensor<65536xi32>, tensor<8192x8xi32>
}

// CHECK-LABEL: @combine
// CHECK: grouped_mm.combine %arg0[%arg1] weights %arg2 : tensor<?x8xf32> :
// All eight rows are on their way before the first is added.
// KERNEL-LABEL: @combine
// KERNEL-NOT: arith.addf
// KERNEL-COUNT-8: tile.global_load %rows{{.*}} -> vector<8xi16>
// KERNEL-COUNT-8: arith.addf
func.func @combine(%rows: tensor<?x2048xbf16>, %at: tensor<?x8xi32>, %w: tensor<?x8xf32>)
    -> tensor<?x2048xbf16> {
  %y = grouped_mm.combine %rows[%at] weights %w : tensor<?x8xf32>
      : tensor<?x2048xbf16>, tensor<?x8xi32> -> tensor<?x2048xbf16>
  return %y : tensor<?x2048xbf16>
}

// CHECK-LABEL: @sum_rows
// CHECK: grouped_mm.sum_rows %arg0[%arg1] :
// No access is wider than the stated alignment.
// KERNEL-LABEL: @sum_rows
// KERNEL: tile.global_load %rows{{.*}} -> vector<2xi32>
// GPU-COUNT-3: tile.shuffle
!sums = tensor<?x96xf32, #grouped_mm.layout<row_major, align = 8>>
func.func @sum_rows(%sums: !sums, %at: tensor<?x8xi32>) -> tensor<?x8xf32> {
  %d = grouped_mm.sum_rows %sums[%at] : !sums, tensor<?x8xi32> -> tensor<?x8xf32>
  return %d : tensor<?x8xf32>
}

// CHECK-LABEL: @amax
// CHECK: grouped_mm.amax %arg0 over 2.688000e+03 : tensor<?x?xf16> -> tensor<1xf32>
// KERNEL-LABEL: @amax
// KERNEL: arith.divf
func.func @amax(%x: tensor<?x?xf16>) -> tensor<1xf32> {
  %f = grouped_mm.amax %x over 2688.0 : tensor<?x?xf16> -> tensor<1xf32>
  return %f : tensor<1xf32>
}

// CHECK-LABEL: @nvfp4
// CHECK: grouped_mm.quantize %arg0 block [1, 16] swizzled factor %arg1 : tensor<8xf32> :
// KERNEL-LABEL: @nvfp4
// KERNEL: #tile.buffer<"scale", "BRH_" blocks[1, 128, 64, 1]>
// KERNEL-NOT: tile.shuffle
// KERNEL: tile.global_store {{.*}}%data{{.*}} : vector<8xi8>
func.func @nvfp4(%w: tensor<8x200x2880xbf16>, %f: tensor<8xf32>)
    -> (tensor<8x200x2880xf4E2M1FN>, tensor<8x2x45x512xf8E4M3FN>) {
  %q:2 = grouped_mm.quantize %w block [1, 16] swizzled factor %f : tensor<8xf32>
      : tensor<8x200x2880xbf16> -> tensor<8x200x2880xf4E2M1FN>, tensor<8x2x45x512xf8E4M3FN>
  return %q#0, %q#1 : tensor<8x200x2880xf4E2M1FN>, tensor<8x2x45x512xf8E4M3FN>
}

// CHECK-LABEL: @fp8_tokens
// CHECK: grouped_mm.quantize %arg0 block [1, 128] :
// KERNEL-LABEL: @fp8_tokens
// KERNEL: tile.global_store {{.*}}%data{{.*}} : vector<16xi8>
func.func @fp8_tokens(%x: tensor<?x2048xbf16>) -> (tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>) {
  %q:2 = grouped_mm.quantize %x block [1, 128]
      : tensor<?x2048xbf16> -> tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>
  return %q#0, %q#1 : tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>
}

// CHECK-LABEL: @scales_by_column
// KERNEL-LABEL: @scales_by_column
// KERNEL: tile.global_store {{.*}}%scale{{.*}} memref<?x16xf32, strided<[1, ?]>,
!columns = tensor<?x16xf32, #grouped_mm.layout<column_major, align = 4>>
func.func @scales_by_column(%x: tensor<?x2048xbf16>) -> (tensor<?x2048xf8E4M3FN>, !columns) {
  %q:2 = grouped_mm.quantize %x block [1, 128]
      : tensor<?x2048xbf16> -> tensor<?x2048xf8E4M3FN>, !columns
  return %q#0, %q#1 : tensor<?x2048xf8E4M3FN>, !columns
}

// CHECK-LABEL: @fp8_weights
// A GPU's block holds all 128 x 128 elements in registers, and reads them once.
// KERNEL-LABEL: @fp8_weights
// GPU: tile.barrier
// GPU-NOT: tile.global_load
func.func @fp8_weights(%w: tensor<256x384xbf16>) -> (tensor<256x384xf8E4M3FNUZ>, tensor<2x3xf32>) {
  %q:2 = grouped_mm.quantize %w block [128, 128]
      : tensor<256x384xbf16> -> tensor<256x384xf8E4M3FNUZ>, tensor<2x3xf32>
  return %q#0, %q#1 : tensor<256x384xf8E4M3FNUZ>, tensor<2x3xf32>
}
