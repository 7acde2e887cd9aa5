// Each op takes the processor's instruction if it has one, and plain arithmetic if not.

// RUN: gg-opt %s --gg-convert-tile-to-cpu | FileCheck %s --check-prefixes=CHECK,PLAIN --implicit-check-not=llvm.x86
// RUN: gg-opt %s --gg-convert-tile-to-cpu=extensions=avx2 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: gg-opt %s --gg-convert-tile-to-cpu=extensions=avx2,avx512bw,amx-bf16 | FileCheck %s --check-prefixes=CHECK,AMX

#launch = #tile.launch<target = "cpu", warps = 1, reach = 64>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

// CHECK-LABEL: llvm.func @gg_codes(
// CHECK: llvm.intr.prefetch
// A scale comes from a table. With AVX2, so do its products with the codes.
// PLAIN: llvm.fmul {{.*}} : vector<32xf32>
// AVX2-COUNT-3: llvm.x86.avx2.pshuf.b
// AVX2-NOT: llvm.fmul
// AMX-COUNT-2: llvm.x86.avx512.permvar.sf.512
// AMX: llvm.fmul {{.*}} : vector<32xf32>
// CHECK: llvm.return
func.func @codes(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch, shared_bytes = 64 : i32} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %c0 = arith.constant 0 : index
    %true = arith.constant true
    tile.touch %lhs[%c0, %c0] + [%c0, %c0] if %true : !matrix
    %bytes = tile.shared_load %c0 : vector<16xi8>
    %byte = tile.shared_load %c0 : vector<1xi8>
    %codes = tile.decode %bytes as f4E2M1FN : vector<16xi8> -> vector<32xf32>
    %scale = tile.decode %byte as f8E8M0FNU : vector<1xi8> -> vector<1xf32>
    %all = vector.shuffle %scale, %scale [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0] : vector<1xf32>, vector<1xf32>
    %values = arith.mulf %codes, %all : vector<32xf32>
    %some = vector.shuffle %values, %values [0, 8, 16, 24] : vector<32xf32>, vector<32xf32>
    tile.shared_store %some, %c0 : vector<4xf32>
  }
  return %y : !tensor
}

// CHECK-LABEL: llvm.func @gg_blocks(
// PLAIN: llvm.intr.fmuladd{{.*}} vector<16xf32>
// AMX: llvm.x86.ldtilecfg
// AMX-COUNT-2: llvm.x86.tilezero
// AMX-COUNT-2: llvm.x86.tileloadd64
// AMX: llvm.x86.tdpbf16ps
// AMX: llvm.x86.tileloadd64
// AMX: llvm.x86.tdpbf16ps
// AMX-COUNT-2: llvm.x86.tilestored64
// AMX: llvm.x86.tilerelease
// CHECK: llvm.return
func.func @blocks(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch, shared_bytes = 8192 : i32} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %a = arith.constant 0 : index
    %b = arith.constant 2048 : index
    %product = arith.constant 4096 : index
    %words = arith.constant 16 : index
    tile.block_mma %a, %b words %words to %product {rows = 32 : i32, columns = 16 : i32, pitches = array<i32: 64, 64, 64>}
  }
  return %y : !tensor
}
