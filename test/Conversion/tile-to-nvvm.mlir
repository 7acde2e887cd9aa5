// RUN: gg-opt %s --gg-pipeline=target=sm_90a | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: gg-opt %s --gg-pipeline=target=sm_80 | FileCheck %s --check-prefixes=CHECK,AMPERE
// RUN: gg-opt %s --gg-tile --gg-convert-tile-to-nvvm | FileCheck %s --check-prefix=CPU

// CHECK: llvm.mlir.global external @gg_forward_shared() {addr_space = 3 : i32, alignment = 1024
// CHECK: llvm.func @gg_forward(%{{.*}}: !llvm.ptr {{.*}}llvm.byval{{.*}}nvvm.grid_constant
// CHECK-SAME: gg.launch_plan = {{.*}} nvvm.kernel, {{.*}} nvvm.reqntid

// HOPPER: nvvm.mbarrier.init
// HOPPER: nvvm.cluster.wait
// The kernel before this one may still be writing the offsets.
// HOPPER-NOT: llvm.load {{.*}} !llvm.ptr<1> ->
// HOPPER: nvvm.griddepcontrol wait
// HOPPER: nvvm.setmaxregister increase 232
// HOPPER: nvvm.mbarrier.try_wait
// HOPPER: llvm.inline_asm {{.*}}wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16
// HOPPER: nvvm.mapa
// HOPPER: llvm.inline_asm {{.*}}m64n256k16
// HOPPER: nvvm.stmatrix
// HOPPER: nvvm.cp.async.bulk.tensor.global.shared.cta
// HOPPER: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} multicast_mask
// HOPPER: nvvm.mbarrier.arrive.expect_tx

// AMPERE: nvvm.cp.async.shared.global
// AMPERE: nvvm.cp.async.wait.group
// AMPERE: nvvm.ldmatrix
// AMPERE: nvvm.mma.sync {{.*}} shape = #nvvm.shape<m = 16, n = 8, k = 16>

// CPU: tile.kernel
func.func @forward(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
      {config = {width_step = 64}}
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}
