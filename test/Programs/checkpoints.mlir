// Weights as checkpoints hold them, and FP8 tokens, against gg-run's reference.

// RUN: gg-run %s --entry=int4 --target=cpu
// RUN: gg-run %s --entry=int4 --target=sm_90a --emulate
// RUN: gg-run %s --entry=int4 --target=sm_80 --emulate
// RUN: gg-run %s --entry=to_int4 --target=cpu
// RUN: gg-run %s --entry=to_int4 --target=gfx942 --emulate
// RUN: gg-run %s --entry=parts --target=cpu
// RUN: gg-run %s --entry=parts --target=sm_90a --emulate
// RUN: gg-run %s --entry=decode --target=cpu
// RUN: gg-run %s --entry=block --target=sm_90a --emulate
// RUN: gg-run %s --entry=decode --target=sm_90a --emulate
// RUN: gg-opt %s --emit-bytecode | gg-opt | FileCheck %s --check-prefix=TEXT
// RUN: gg-opt %s --gg-form-kernels=target=sm_90a | FileCheck %s
// RUN: gg-opt %s --gg-form-kernels=target=sm_90a --gg-select-config=target=sm_90a --gg-tile --gg-mask \
// RUN:     --gg-elide-padding --gg-schedule --gg-stage-loads | gg-opt | FileCheck %s --check-prefix=STAGES

#columns = #grouped_mm.layout<column_major>
#scales = #grouped_mm.layout<column_major, align = 2>
#bytes = #grouped_mm.layout<column_major, align = 1>

// TEXT: dequantize %arg1, %arg2 block [64, 1] zero %arg3
// STAGES-LABEL: func.func @gg_int4
// STAGES-DAG: xi4, swizzled
// STAGES-DAG: xbf16, scales 1 zeros rests>
func.func @int4(%x: tensor<20x192xbf16>, %codes: tensor<3x192x72xi4, #columns>,
                %scales: tensor<3x3x72xf16, #scales>, %zeros: tensor<3x3x72xi8, #bytes>,
                %offsets: tensor<3xi32>) -> tensor<20x72xf32> {
  %w = grouped_mm.dequantize %codes, %scales block [64, 1] zero %zeros : tensor<3x3x72xi8, #bytes>
      : tensor<3x192x72xi4, #columns>, tensor<3x3x72xf16, #scales> -> tensor<3x192x72xbf16>
  %y = grouped_mm.matmul %x, %w offsets %offsets : tensor<3xi32>
      : tensor<20x192xbf16>, tensor<3x192x72xbf16> -> tensor<20x72xf32>
  return %y : tensor<20x72xf32>
}

func.func @to_int4(%x: tensor<9x96xbf16>) -> (tensor<9x96xi4>, tensor<9x3xbf16>) {
  %codes, %scales = grouped_mm.quantize %x block [1, 32]
      : tensor<9x96xbf16> -> tensor<9x96xi4>, tensor<9x3xbf16>
  return %codes, %scales : tensor<9x96xi4>, tensor<9x3xbf16>
}

// Factors along N wait for the sums. Those along K go into the scales first.
// CHECK-LABEL: func.func @gg_parts_matmul(
// CHECK: factor %{{.*}} : tensor<3x1x2xf32>
// CHECK-LABEL: func.func @gg_parts_scales(
// CHECK: linalg.generic
func.func @parts(%x: tensor<20x64xbf16>, %codes: tensor<3x64x32xf4E2M1FN, #columns>,
                 %scales: tensor<3x4x32xf8E4M3FN, #bytes>, %across: tensor<3x1x2xf32>,
                 %along: tensor<3x2x1xf32>, %offsets: tensor<3xi32>)
    -> (tensor<20x32xf32>, tensor<20x32xf32>) {
  %v = grouped_mm.dequantize %codes, %scales block [16, 1] factor %across : tensor<3x1x2xf32>
      : tensor<3x64x32xf4E2M1FN, #columns>, tensor<3x4x32xf8E4M3FN, #bytes> -> tensor<3x64x32xbf16>
  %y = grouped_mm.matmul %x, %v offsets %offsets : tensor<3xi32>
      : tensor<20x64xbf16>, tensor<3x64x32xbf16> -> tensor<20x32xf32>
  %w = grouped_mm.dequantize %codes, %scales block [16, 1] factor %along : tensor<3x2x1xf32>
      : tensor<3x64x32xf4E2M1FN, #columns>, tensor<3x4x32xf8E4M3FN, #bytes> -> tensor<3x64x32xbf16>
  %z = grouped_mm.matmul %x, %w offsets %offsets : tensor<3xi32>
      : tensor<20x64xbf16>, tensor<3x64x32xbf16> -> tensor<20x32xf32>
  return %y, %z : tensor<20x32xf32>, tensor<20x32xf32>
}

// x is quantized once for each token and gathered so, and the activation in the epilogue. The pin
// keeps those codes from being dealt, which an epilogue cannot do.
// TEXT: fp8_tokens
// CHECK-LABEL: func.func @gg_block_quantize(
// CHECK: quantize %{{.*}} block [1, 128] : tensor<300x160xbf16>
// CHECK-LABEL: func.func @gg_block_up(
// CHECK: dequantize
// CHECK: gather
// CHECK: epilogue
// CHECK: quantize %{{.*}} block [1, 128] {gg.joined}
// STAGES-LABEL: func.func @gg_block_up(
// STAGES: xf32, scales 1 for_columns parts 4>
// STAGES-LABEL: func.func @gg_block_down(
// STAGES-DAG: xf32, scales 1 for_columns bare>
// STAGES-DAG: xf16, scales 1 passes>
func.func @block(%x: tensor<300x160xbf16>, %ids: tensor<300x2xi32>, %p: tensor<300x2xf32>,
                 %up: tensor<4x160x384xf8E4M3FN, #columns>, %up_scales: tensor<4x2x3xf32>,
                 %down: tensor<4x192x160xf4E2M1FN, #columns>,
                 %down_scales: tensor<4x6x160xf8E8M0FNU, #bytes>) -> tensor<300x160xbf16> {
  %w1 = grouped_mm.dequantize %up, %up_scales block [128, 128]
      : tensor<4x160x384xf8E4M3FN, #columns>, tensor<4x2x3xf32> -> tensor<4x160x384xbf16>
  %w2 = grouped_mm.dequantize %down, %down_scales block [32, 1]
      : tensor<4x192x160xf4E2M1FN, #columns>, tensor<4x6x160xf8E8M0FNU, #bytes> -> tensor<4x192x160xbf16>
  %y = grouped_mm.moe %x[%ids] weights %p up %w1 down %w2 as concatenated
      {fp8_tokens, configs = {down = {instruction = "wgmma_64x8x32_fp8"}}}
      : (tensor<300x160xbf16>, tensor<300x2xi32>, tensor<300x2xf32>, tensor<4x160x384xbf16>,
         tensor<4x192x160xbf16>) -> tensor<300x160xbf16> {
  ^bb0(%gate: f32, %value: f32):
    %product = arith.mulf %gate, %value : f32
    grouped_mm.yield %product
  }
  return %y : tensor<300x160xbf16>
}

// x is dealt for MXFP4. The weights of the second product are fetched while the first one ends.
// CHECK-LABEL: func.func @gg_decode_quantize(
// CHECK: quantize %{{.*}} {gg.dealt}
// CHECK-LABEL: func.func @gg_decode_up(
// CHECK: dequantize %{{.*}} {gg.dealt}
// CHECK-LABEL: func.func @gg_decode_plain_down(
// CHECK: matmul {{.*}}gg.settled
// STAGES-LABEL: func.func @gg_decode_up(
// STAGES: tile.shared_dot {{.*}}dealt
// STAGES-LABEL: func.func @gg_decode_plain_down(
// STAGES: tile.kernel{{.*}}early
// STAGES: tile.copy %lhs{{.*}}by_lanes
!x = tensor<2x128xbf16>
!w = tensor<4x128x128xbf16>
!codes = tensor<4x128x128xf4E2M1FN, #columns>
!powers = tensor<4x4x128xf8E8M0FNU, #bytes>
func.func @decode(%x: !x, %ids: tensor<2x2xi32>, %p: tensor<2x2xf32>, %codes: !codes, %scales: !powers) -> !x {
  %w = grouped_mm.dequantize %codes, %scales block [32, 1] : !codes, !powers -> !w
  %y = grouped_mm.moe %x[%ids] weights %p up %w down %w as element {fp8_tokens}
      : (!x, tensor<2x2xi32>, tensor<2x2xf32>, !w, !w) -> !x {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return %y : !x
}

func.func @decode_plain(%x: !x, %ids: tensor<2x2xi32>, %p: tensor<2x2xf32>, %w: !w) -> !x {
  %y = grouped_mm.moe %x[%ids] weights %p up %w down %w as element
      : (!x, tensor<2x2xi32>, tensor<2x2xf32>, !w, !w) -> !x {
  ^bb0(%h: f32):
    grouped_mm.yield %h
  }
  return %y : !x
}
