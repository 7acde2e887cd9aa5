// RUN: gg-opt %s --gg-distribute --cse --split-input-file | FileCheck %s

#launch = #tile.launch<target = "sm_80", warps = 1, reach = 64>
#sums = #tile.sums<tile_m = 16, tile_n = 16, instruction = "mma_16x8x16">
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]
!a = !tile.shared<1x16x32xbf16, swizzled row_major>
!b = !tile.shared<1x32x16xbf16, swizzled row_major>

// Two steps along k, of two instructions each. The second operand is not contiguous along k.
// CHECK-COUNT-2: tile.async_copy %lhs
// CHECK: tile.load_matrices %{{[0-9]+}} : vector<8xbf16>
// CHECK: tile.load_matrices %{{[0-9]+}} transpose : vector<8xbf16>
// CHECK-COUNT-4: tile.mma <"mma_16x8x16">
// CHECK-COUNT-4: tile.global_store {{.*}} : vector<2xbf16>
// CHECK-NOT: {{tile.mma|tile.global_store}}
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch, shared_bytes = 2048 : i32} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %as = tile.shared {address = 0 : i32} : !a
    %bs = tile.shared {address = 1024 : i32} : !b
    tile.copy %lhs[%c0, %c0] until [%c64 none, %c128 none] to %as[%c0]
        {multiple = 8 : i32, shape = array<i64: 16, 32>, shift = 0 : i32} : !matrix, !a
    %zero = arith.constant 0.0 : f32
    %zeros = tile.splat %zero : tensor<16x16xf32, #sums>
    %sums = tile.shared_dot %as, %bs[%c0], %zeros : !a, !b -> tensor<16x16xf32, #sums>
    %rounded = arith.truncf %sums : tensor<16x16xf32, #sums> to tensor<16x16xbf16, #sums>
    tile.store %rounded, %result[%c0, %c0] until [%c64 zero, %c128 none] {multiple = 8 : i32}
        : tensor<16x16xbf16, #sums>, !matrix
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_90a", warps = 12>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

// There may be any number of roles. Warps that have the same share ask for it together.
// CHECK-LABEL: @roles
// CHECK: tile.start
// CHECK: %[[WARP:.*]] = tile.id warp
// CHECK: arith.cmpi slt, %[[WARP]], %c8
// CHECK:   tile.set_registers 232 grow
// CHECK:   arith.cmpi slt, %[[WARP]], %c4
// CHECK:     tile.await_copies pending 0
// CHECK:     tile.await_copies pending 1
// CHECK:   tile.set_registers 40{{$}}
// CHECK:   arith.cmpi eq, %[[WARP]], %c8
// CHECK:     tile.await_copies pending 2
// CHECK:     tile.await_copies pending 3
func.func @roles(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch, shared_bytes = 0 : i32} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    tile.roles {
      tile.role "ping" warps 0 to 4 registers 232 { tile.await_copies pending 0 }
      tile.role "pong" warps 4 to 8 registers 232 { tile.await_copies pending 1 }
      tile.role "producer" warps 8 to 9 registers 40 { tile.await_copies pending 2 }
      tile.role "rest" warps 9 to 12 registers 40 { tile.await_copies pending 3 }
    }
  }
  return %y : !tensor
}
