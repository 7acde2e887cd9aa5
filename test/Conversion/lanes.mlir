// Each conversion takes the kernels of its own back end, and gives each its own shared memory.

// DEFINE: %{target} =
// DEFINE: %{convert} = sed 's/TARGET/%{target}/' %s | gg-opt

// REDEFINE: %{target} = cpu
// RUN: %{convert} --gg-convert-tile-to-cpu | FileCheck %s --check-prefix=CPU
// RUN: %{convert} --gg-convert-tile-to-nvvm --gg-convert-tile-to-rocdl | FileCheck %s --check-prefix=OTHER
// REDEFINE: %{target} = sm_80
// RUN: %{convert} --gg-convert-tile-to-nvvm | FileCheck %s --check-prefix=NVVM
// RUN: %{convert} --gg-convert-tile-to-cpu | FileCheck %s --check-prefix=OTHER
// RUN: sed 's/TARGET/sm_80/; s/tile.start/tile.publish/' %s | not gg-opt --gg-convert-tile-to-nvvm 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LACKS
// REDEFINE: %{target} = gfx942
// RUN: %{convert} --gg-convert-tile-to-rocdl | FileCheck %s --check-prefix=ROCDL

// OTHER-COUNT-2: tile.kernel
// LACKS: has no instruction on sm_80

// CPU: llvm.func @gg_first({{.*}}, %[[SCRATCH:[^:]*]]: !llvm.ptr {llvm.noalias})
// CPU: llvm.load {{.*}} -> vector<4xi32>
// CPU: llvm.getelementptr %[[SCRATCH]]
// CPU: llvm.func @gg_second(

// NVVM: llvm.mlir.global external @gg_first_shared() {addr_space = 3
// NVVM: llvm.func @gg_first({{.*}} nvvm.reqntid = array<i32: 32>
// NVVM: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xi32>
// NVVM: llvm.store {{.*}} : vector<4xi32>, !llvm.ptr<3>
// NVVM: llvm.func @gg_second(
// NVVM: llvm.mlir.addressof @gg_second_shared

// ROCDL: llvm.mlir.global internal @gg_first_lds() {{.*}} !llvm.array<16 x i8>
// ROCDL: rocdl.raw.ptr.buffer.load {{.*}} : vector<4xi32>
// ROCDL: rocdl.raw.ptr.buffer.store
// ROCDL: llvm.mlir.global internal @gg_second_lds() {{.*}} !llvm.array<512 x i8>

#launch = #tile.launch<target = "TARGET", warps = 1, reach = 64>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

func.func @first(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch, shared_bytes = 16 : i32} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %true = arith.constant true
    %lane = tile.id lane
    %run = tile.global_load %lhs[%c0, %c0] + [%lane, %c0] if %true : !matrix -> vector<8xbf16>
    tile.shared_store %run, %c0 : vector<8xbf16>
    tile.global_store %run, %result[%c0, %c0] + [%lane, %c0] if %true : vector<8xbf16>, !matrix
  }
  return %y : !tensor
}

func.func @second(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch, shared_bytes = 512 : i32} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    tile.start
  }
  return %y : !tensor
}
