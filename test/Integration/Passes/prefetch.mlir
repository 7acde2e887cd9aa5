// DEFINE: %{passes} = --gg-tile --gg-mask --gg-elide-padding --gg-schedule --gg-stage-loads --gg-prefetch
// RUN: gg-opt %s --gg-select-config=target=sm_80 %{passes} | FileCheck %s --implicit-check-not=tile.ring
// RUN: gg-opt %s --gg-select-config=target=gfx942 %{passes} \
// RUN:   | FileCheck %s --check-prefix=REGISTERS --implicit-check-not=tile.ring
// RUN: gg-opt %s --gg-select-config=target=sm_90a %{passes} | FileCheck %s --check-prefix=BULK

// CHECK: tile.work
// CHECK: tile.barrier
// CHECK: scf.for
// CHECK-COUNT-2: tile.copy
// CHECK:   tile.commit_copies
// CHECK: scf.for %[[K:[a-z0-9]*]] = %k to %end
// CHECK:   tile.await_copies pending 0
// CHECK:   tile.barrier
// CHECK:   %[[NEXT:.*]] = arith.addi %[[K]]
// CHECK:   %[[MORE:.*]] = arith.cmpi slt, %[[NEXT]], %end
// CHECK:   scf.if %[[MORE]]
// CHECK:     tile.copy %lhs[%m, %[[NEXT]]]
// CHECK:   tile.commit_copies
// CHECK:   tile.shared_dot

// REGISTERS: tile.fetch %lhs[%m, %k]
// REGISTERS: tile.put
// REGISTERS: scf.for %{{.*}} = %k to %end
// REGISTERS:   %[[A:.*]] = tile.fetch %lhs
// REGISTERS:   %[[B:.*]] = tile.fetch %rhs
// REGISTERS:   tile.shared_dot
// REGISTERS:   tile.put %[[A]]
// REGISTERS:   tile.put %[[B]]

// BULK: tile.acquire
// BULK-NOT: tile.barrier
!transposed = tensor<256x?xbf16, #grouped_mm.layout<column_major>>
func.func @weight_gradient(%x: !transposed, %dy: tensor<?x512xbf16>, %offs: tensor<8xi32>) -> tensor<8x256x512xbf16> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<8xi32>
      {config = {stages = 2, tile_m = 128, tile_n = 128}}
      : !transposed, tensor<?x512xbf16> -> tensor<8x256x512xbf16>
  return %dw : tensor<8x256x512xbf16>
}
