// DEFINE: %{passes} = --gg-tile --gg-mask --gg-elide-padding --gg-schedule --gg-stage-loads \
// DEFINE:   --gg-specialize-warps --gg-prefetch --canonicalize --gg-assign-layouts --gg-allocate-shared --gg-distribute --cse
// RUN: gg-opt %s --gg-select-config=target=sm_90a %{passes} | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: gg-opt %s --gg-select-config=target=sm_80 %{passes} | FileCheck %s --check-prefixes=CHECK,AMPERE
// RUN: gg-opt %s --gg-select-config=target=gfx942 %{passes} | FileCheck %s --check-prefixes=CHECK,CDNA
// RUN: gg-opt %s %{passes} | FileCheck %s --check-prefix=CPU

// CHECK: tile.kernel{{.*}} shared_bytes =

// HOPPER: tile.start
// HOPPER: tile.set_registers 232 grow
// HOPPER: %{{.*}}:32 = tile.shared_mma {{.*}} count {{.*}} {a_transposed, b_transposed, depth = 64 : i32, element = bf16, last, steps = 4
// HOPPER: tile.await_stores pending 0
// HOPPER-COUNT-4: tile.store_matrices
// HOPPER: tile.publish
// HOPPER: tile.bulk_store {{.*}} %result
// HOPPER: tile.set_registers 40
// HOPPER-COUNT-2: tile.bulk_load %lhs{{.*}} until {{.*}} {columns = 64 : i32, rows = 64
// HOPPER-COUNT-2: tile.bulk_load %rhs{{.*}} until {{.*}} {columns = 64 : i32, multicast, rows = 64

// AMPERE: tile.async_copy %lhs
// AMPERE: tile.load_matrices %{{.*}} transpose : vector<8xbf16>
// AMPERE: tile.mma {{.*}} : vector<8xbf16>, vector<4xbf16> -> vector<4xf32>
// AMPERE: tile.global_store {{.*}} : vector<2xbf16>

// CDNA: tile.global_load %lhs{{.*}} -> vector<8xbf16>
// CDNA: tile.shared_store {{.*}} : vector<4xbf16>
// CDNA: tile.shared_load {{.*}} : vector<8xbf16>
// CDNA: tile.mma {{.*}} : vector<4xbf16>, vector<4xbf16> -> vector<4xf32>
// CDNA: tile.global_store {{.*}} : vector<4xbf16>

// CHECK: return

// CPU: tile.dot
!transposed = tensor<256x?xbf16, #grouped_mm.layout<column_major>>
func.func @weight_gradient(%x: !transposed, %dy: tensor<?x512xbf16>, %offs: tensor<8xi32>) -> tensor<8x256x512xbf16> {
  %dw = grouped_mm.matmul %x, %dy offsets %offs : tensor<8xi32>
      : !transposed, tensor<?x512xbf16> -> tensor<8x256x512xbf16>
  return %dw : tensor<8x256x512xbf16>
}
