// One token on FP4 weights, whose K ends a quarter into a step.

// REQUIRES: ptxas, cubin-readers
// RUN: python3 %S/Inputs/check_binaries.py sm_90a 228 HGMMA.64x8x16 HGMMA.64x16x16 --source=%s
// RUN: gg-opt %s --gg-select-config=target=sm_90a --gg-tile --gg-mask --gg-elide-padding --gg-schedule \
// RUN:   --gg-stage-loads --gg-specialize-warps --canonicalize | FileCheck %s

// CHECK:      tile.ring {ramp = 3 : i32}
// CHECK:      tile.role "consumer"
// CHECK:      scf.for %{{.*}} = %c0 to %c2816 step %c256
// CHECK:      tile.shared_dot async {{.*}} tensor<8x64xf32>
// CHECK:      tile.await_dots pending 0
// CHECK-NOT:  scf.for
// CHECK:      tile.shared_dot async {{.*}} depth %c64 {{.*}} tensor<8x64xf32>

// Each lane counts the tiles of four groups, so only the check still loops over them.
// CHECK:      tile.role "producer"
// CHECK:      tile.elect
// CHECK:      scf.for {{.*}} to %c128 step %c32
// CHECK-NOT:  scf.for
// CHECK:      scf.while

!x = tensor<4x2880xbf16>
!codes = tensor<128x2880x512xf4E2M1FN, #grouped_mm.layout<column_major>>
!scales = tensor<128x90x512xf8E8M0FNU, #grouped_mm.layout<column_major, align = 2>>
!w = tensor<128x2880x512xbf16>
!y = tensor<4x512xbf16>

func.func @decode(%x: !x, %codes: !codes, %scales: !scales, %ends: tensor<128xi32>) -> !y {
  %w = grouped_mm.dequantize %codes, %scales block [32, 1] : !codes, !scales -> !w
  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<128xi32> : !x, !w -> !y
  return %y : !y
}
