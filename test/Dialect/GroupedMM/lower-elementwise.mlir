// RUN: gg-opt %s --gg-lower-elementwise=target=sm_90a | FileCheck %s
// RUN: gg-opt %s --gg-lower-elementwise | FileCheck %s --check-prefix=CPU --implicit-check-not=tile.barrier

#id = affine_map<(i, j) -> (i, j)>
!rows = tensor<?x?xbf16, #grouped_mm.layout<row_major>>
!columns = tensor<?x?xbf16, #grouped_mm.layout<column_major>>

// Four loads of 16 bytes start before the first store. Single elements finish each row.
// CHECK-LABEL: @copy
// CHECK: tile.kernel(%arg0 : {{.*}}) into %arg1
// CHECK-SAME: #tile.buffer<"input0", "AB">, #tile.buffer<"result", "AB">
// CHECK-COUNT-4: tile.global_load %input0{{.*}} -> vector<8xbf16>
// CHECK-COUNT-4: tile.global_store {{.*}} : vector<8xbf16>
// CHECK: scf.if
// CHECK: tile.global_load %input0{{.*}} -> vector<1xbf16>
// CPU-LABEL: @copy
// CPU: target = "cpu"
func.func @copy(%x: !rows, %out: !rows) -> !rows {
  %y = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x : !rows) outs(%out : !rows) {
  ^bb0(%in: bf16, %old: bf16):
    linalg.yield %in : bf16
  } -> !rows
  return %y : !rows
}

// CHECK-LABEL: @transpose
// CHECK: shared_bytes = 8192
// CHECK-COUNT-2: tile.global_load %input0{{.*}} -> vector<8xbf16>
// CHECK: tile.barrier
// CHECK-COUNT-2: tile.shared_store {{.*}} : vector<8xbf16>
// CHECK: tile.barrier
// CHECK: tile.shared_load
// CHECK: tile.global_store {{.*}} : vector<8xbf16>
func.func @transpose(%x: !columns, %out: !rows) -> !rows {
  %y = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x : !columns) outs(%out : !rows) {
  ^bb0(%in: bf16, %old: bf16):
    linalg.yield %in : bf16
  } -> !rows
  return %y : !rows
}

// The unit dimension is no loop, and a thread has eight loads in flight.
// CHECK-LABEL: @strided
// CHECK-SAME: %arg0: tensor<?x?x1xf32>
// CHECK: #tile.buffer<"input0", "AB_">
// CHECK: scf.while ({{[^,]*}}, {{[^,]*}}) : (index, index)
// CHECK-COUNT-8: tile.global_load %input0{{.*}} -> vector<1xf32>
// CHECK: tile.global_store
func.func @strided(%x: tensor<?x?x1xf32>, %out: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j, 0)>, #id],
                       iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<?x?x1xf32>) outs(%out : tensor<?x?xf32>) {
  ^bb0(%in: f32, %old: f32):
    linalg.yield %in : f32
  } -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// A constant fixes the size that the launch checks.
// CHECK-LABEL: @table
// CHECK: %result: memref<3xi32, #tile.global<4>>
// CHECK: tile.table [5, 6, 7]
func.func @table(%out: tensor<?xi32>) -> tensor<?xi32> {
  %values = arith.constant dense<[5, 6, 7]> : tensor<3xi32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%values : tensor<3xi32>) outs(%out : tensor<?xi32>) {
  ^bb0(%in: i32, %old: i32):
    linalg.yield %in : i32
  } -> tensor<?xi32>
  return %y : tensor<?xi32>
}

// It is no kernel's function yet.
// CHECK-LABEL: @not_alone
// CHECK-NOT: tile.kernel
// CHECK: linalg.generic
func.func @not_alone(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %out = tensor.empty() : tensor<4x4xf32>
  %y = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<4x4xf32>) outs(%out : tensor<4x4xf32>) {
  ^bb0(%in: f32, %old: f32):
    linalg.yield %in : f32
  } -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
