// Dispatched rows, a gate of its own and adapters, against gg-run's reference.

// RUN: gg-run %s --entry=pair --target=cpu
// RUN: gg-run %s --entry=pair --target=sm_90a --emulate
// RUN: gg-run %s --entry=adapted --target=gfx942 --emulate
// RUN: gg-run %s --entry=adapted --target=sm_90a --emulate
// RUN: gg-opt %s --emit-bytecode | gg-opt | FileCheck %s --check-prefix=TEXT
// RUN: gg-opt %s --gg-expand-blocks | FileCheck %s --check-prefix=APART --implicit-check-not=concat{{[^e]}}
// RUN: gg-opt %s --gg-form-kernels=target=sm_90a --gg-select-config=target=sm_90a --gg-tile --gg-mask \
// RUN:     --gg-elide-padding --gg-schedule --gg-stage-loads --gg-specialize-warps --gg-defer-stores \
// RUN:   | gg-opt | FileCheck %s
// RUN: gg-opt %s --gg-form-kernels=target=sm_90a | not gg-opt --gg-select-config=target=sm_80 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ELSEWHERE
// RUN: gg-opt %s --gg-form-kernels=target=sm_90a --gg-select-config=target=sm_90a --gg-tile \
// RUN:   | sed 's/{dim = 2 : i32}/{dim = 1 : i32}/' | not gg-opt 2>&1 | FileCheck %s --check-prefix=ASKEW

// ASKEW: 'tile.abutted' op needs types that differ only in their lengths along dim
// ELSEWHERE: an operand of two parts needs bulk copies

!rows = tensor<700x128xbf16>
!half = tensor<2x128x128xbf16>

// TEXT: grouped_mm.moe sorted %arg0[%arg1] up %arg3 down %arg4 gate %arg2 as concatenated
// APART-LABEL: func.func @pair(
// APART-COUNT-3: grouped_mm.matmul
// One kernel reads gate and up. It stores the activation, and defers the halves that are kept.
// CHECK-LABEL: func.func @gg_pair_up(
// CHECK:       tile.abutted %rhs, %rhs_rest {dim = 2 : i32}
// CHECK:       tile.store %
// CHECK-COUNT-2: tile.hold
func.func @pair(%x: !rows, %offsets: tensor<2xi32>, %gate: !half, %up: !half, %down: !half)
    -> (!rows, tensor<700x256xbf16>) {
  %y, %h = grouped_mm.moe sorted %x[%offsets] up %up down %down gate %gate as concatenated
      : (!rows, tensor<2xi32>, !half, !half, !half) -> (!rows, tensor<700x256xbf16>) {
  ^bb0(%g: f32, %u: f32):
    %a = arith.subf %g, %u : f32
    grouped_mm.yield %a
  }
  return %y, %h : !rows, tensor<700x256xbf16>
}

!masked = tensor<2x9x128xbf16>
!a = tensor<2x128x8xbf16>
!b = tensor<2x8x128xbf16>

// TEXT: lora_up (%arg4, %arg5) lora_down (%arg6, %arg7) as element
// APART-LABEL: func.func @adapted(
// APART-COUNT-6: grouped_mm.matmul
// APART-SAME:  accumulate
// CHECK-LABEL: func.func @gg_adapted_up(
// CHECK:       tile.abutted %lhs, %lhs_rest {dim = 2 : i32} {{.*}} -> memref<2x9x136xbf16
// CHECK:       tile.abutted %rhs, %rhs_rest {dim = 1 : i32} {{.*}} -> memref<2x136x128xbf16
func.func @adapted(%x: !masked, %counts: tensor<2xi32>, %up: !half, %down: !half,
                   %a1: !a, %b1: !b, %a2: !a, %b2: !b) -> !masked {
  %y = grouped_mm.moe sorted %x[%counts] up %up down %down lora_up (%a1, %b1) lora_down (%a2, %b2)
      as element : (!masked, tensor<2xi32>, !half, !half, !a, !b, !a, !b) -> !masked {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return %y : !masked
}
