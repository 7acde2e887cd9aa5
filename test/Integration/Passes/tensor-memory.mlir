// DEFINE: %{roles} = gg-opt %s --gg-select-config=target=sm_100a --gg-tile --gg-mask --gg-elide-padding \
// DEFINE:   --gg-schedule --gg-stage-loads --gg-specialize-warps
// RUN: %{roles} | gg-opt | FileCheck %s --implicit-check-not=tile.issue --implicit-check-not=tile.shared_dot
// RUN: %{roles} --canonicalize --gg-assign-layouts --gg-allocate-shared --gg-distribute --cse \
// RUN:   | gg-opt | FileCheck %s --check-prefix=LANES
// RUN: gg-opt %s --gg-pipeline=target=sm_100a | FileCheck %s --check-prefix=NVVM

// CHECK: ![[STAGES:.*]] = !tile.ring<slots = 4, consumers = 8, blocks = 2, issuer = true, alone = true>
// CHECK: ![[SUMS:.*]] = !tile.ring<slots = 4, consumers = 8, blocks = 2, columns = 256>

// Each block of the pair holds half of the tokens. The consumers have no K loop.
// CHECK-LABEL: @forward
// CHECK: tile.shared : !tile.shared<4x32x64xbf16
// CHECK: tile.role "consumer"
// CHECK-NOT: scf.for
// CHECK:   tile.take {{.*}} : ![[SUMS]] -> tensor<64x128xf32>
// CHECK:   tile.store
// CHECK: tile.role "producer"
// CHECK:   tile.copy %lhs{{.*}}array<i64: 16, 64>
// CHECK:   tile.copy %lhs{{.*}}array<i64: 32, 64>

// One K loop serves both widths.
// CHECK: tile.role "issuer"
// CHECK:   %[[INTO:.*]] = tile.acquire {{.*}} : ![[SUMS]]
// CHECK:   scf.for
// CHECK:     tile.wait {{.*}} : ![[STAGES]]
// CHECK:     tile.issue {{.*}}[%[[INTO]]] width
// CHECK:     tile.release {{.*}} {issued} : ![[STAGES]]
// CHECK:   tile.commit {{.*}} : ![[SUMS]]
// CHECK:   tile.drain {{.*}} : ![[SUMS]]

// LANES-LABEL: @forward
// LANES: tile.tensor_load
// LANES: tile.release
// LANES-COUNT-4: tile.tensor_mma <"tcgen05_128x8x16">

// NVVM-LABEL: llvm.func @gg_forward
// NVVM: nvvm.cluster.wait
// NVVM: nvvm.tcgen05.alloc {{.*}}cta_2
// NVVM: nvvm.tcgen05.mma {{.*}}cta_2
// NVVM: nvvm.tcgen05.commit {{.*}}multicast_mask
// NVVM: nvvm.tcgen05.dealloc {{.*}}cta_2
func.func @forward(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32>
      {config = {tile_m = 64, width_step = 32, stages = 4}}
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}

// A group of NVFP4 may start within a vector. The issuer clears its neighbours, scales and all.
// CHECK-LABEL: @weight_gradient
// CHECK: tile.role "issuer"
// CHECK:   tile.clear {{.*}} scales
// CHECK:   tile.issue {{.*}} lhs_scales {{.*}} tiled>

// LANES-LABEL: @weight_gradient
// LANES: tile.tensor_copy
// LANES: tile.tensor_mma <"tcgen05_128x8x64_nvfp4">
!codes = tensor<128x1024xf4E2M1FN>
!turned = tensor<1024x128xf4E2M1FN, #grouped_mm.layout<column_major>>
!scales = tensor<128x64xf8E4M3FN>
!turned_scales = tensor<64x128xf8E4M3FN>
func.func @weight_gradient(%x: !codes, %xs: !scales, %dy: !turned, %dys: !turned_scales, %offs: tensor<8xi32>)
    -> tensor<8x128x128xf32> {
  %a = grouped_mm.dequantize %x, %xs block [1, 16] : !codes, !scales -> tensor<128x1024xbf16>
  %b = grouped_mm.dequantize %dy, %dys block [16, 1] : !turned, !turned_scales -> tensor<1024x128xbf16>
  %dw = grouped_mm.matmul %a, %b offsets %offs : tensor<8xi32> {expected_rows = 1024}
      : tensor<128x1024xbf16>, tensor<1024x128xbf16> -> tensor<8x128x128xf32>
  return %dw : tensor<8x128x128xf32>
}

// Scales of f32 have no instruction, so the consumers take each step's products.
// CHECK-LABEL: @promoted
// CHECK: tile.role "consumer"
// CHECK:   scf.for
// CHECK:     %[[PRODUCTS:.*]] = tile.take
// CHECK:     tile.shared_dot {{.*}} products %[[PRODUCTS]]
// CHECK: tile.role "issuer"
// CHECK:   scf.for
// CHECK:     tile.acquire
// CHECK:     tile.issue
!x = tensor<2x128x256xf8E4M3FN>
!w = tensor<2x256x128xf8E4M3FN>
func.func @promoted(%x: !x, %xs: tensor<2x128x2xf32>, %w: !w, %ws: tensor<2x2x1xf32>) -> tensor<2x128x128xbf16> {
  %a = grouped_mm.dequantize %x, %xs block [1, 128] : !x, tensor<2x128x2xf32> -> tensor<2x128x256xbf16>
  %b = grouped_mm.dequantize %w, %ws block [128, 128] : !w, tensor<2x2x1xf32> -> tensor<2x256x128xbf16>
  %y = grouped_mm.matmul %a, %b : tensor<2x128x256xbf16>, tensor<2x256x128xbf16> -> tensor<2x128x128xbf16>
  return %y : tensor<2x128x128xbf16>
}
