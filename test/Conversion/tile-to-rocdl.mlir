// RUN: gg-opt %s --gg-pipeline=target=gfx942 | FileCheck %s -DPRODUCT=mfma.f32.16x16x16bf16.1k
// RUN: gg-opt %s --gg-pipeline=target=gfx950 | FileCheck %s --check-prefix=DIRECT
// RUN: gg-opt %s --gg-pipeline=target=gfx1201 | FileCheck %s -DPRODUCT=wmma.f32.16x16x16.bf16
// RUN: gg-opt %s --gg-tile --gg-convert-tile-to-rocdl | FileCheck %s --check-prefix=CPU

// CHECK: llvm.mlir.global internal @gg_weight_gradient_lds() {addr_space = 3
// CHECK: llvm.func @gg_weight_gradient(%{{.*}}: !llvm.ptr<4> {{.*}}llvm.byref
// CHECK-SAME: gg.launch_plan = {{.*}} rocdl.kernel
// CHECK: rocdl.ballot
// CHECK: rocdl.make.buffer.rsrc
// CHECK: rocdl.raw.ptr.buffer.load {{.*}} : vector<4xi32>
// CHECK: rocdl.[[PRODUCT]]
// CHECK: rocdl.raw.ptr.buffer.store

// DIRECT: rocdl.raw.ptr.buffer.load.lds {{.*}}{alias_scopes = [#[[SCOPE:.*]]]}
// DIRECT: rocdl.ds.read.tr16.b64 {{.*}}{noalias_scopes = [#[[SCOPE]]]}
// DIRECT: rocdl.mfma.f32.16x16x32.bf16

// CPU: tile.kernel
!transposed = tensor<256x?xbf16, #grouped_mm.layout<column_major>>
func.func @weight_gradient(%x: !transposed, %dy: tensor<?x512xbf16>, %offs: tensor<8xi32>) -> tensor<8x256x512xbf16> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<8xi32>
      : !transposed, tensor<?x512xbf16> -> tensor<8x256x512xbf16>
  return %dw : tensor<8x256x512xbf16>
}
