// RUN: gg-opt %s --gg-tile --gg-mask --gg-schedule --gg-vectorize --gg-convert-tile-to-cpu | FileCheck %s
// RUN: gg-opt %s --gg-select-config=target=sm_80 --gg-tile --gg-convert-tile-to-cpu | FileCheck %s --check-prefix=GPU

// CHECK: llvm.func @gg_forward(%{{.*}}: !llvm.ptr, %{{.*}}: i32, %{{.*}}: i32, %{{.*}}: !llvm.ptr {llvm.noalias})
// CHECK-SAME: gg.launch_plan = {{.*}}gg_forward
// CHECK: llvm.store volatile {{.*}} vector<4xi32>
// CHECK: llvm.intr.fmuladd
// CHECK-NOT: llvm.fptrunc
// CHECK: llvm.return

// GPU: tile.kernel
func.func @forward(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %offs: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %offs : tensor<8xi32> tail zero
      : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}
