// RUN: gg-opt %s --gg-allocate-shared --split-input-file | FileCheck %s

#launch = #tile.launch<target = "sm_90a", warps = 8>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

// CHECK: shared_bytes = 25824
// CHECK: tile.shared {address = 25600 : i32} : {{.*}}scales
// CHECK: tile.ring {address = 25632 : i32}
// CHECK: tile.shared {address = 16384 : i32} : {{.*}}padded
// CHECK: tile.shared {address = 0 : i32} : {{.*}}swizzled
func.func @f(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %scales = tile.shared : !tile.shared<2x1x1xf32, scales 64>
    %queue = tile.ring : !tile.ring<slots = 4, consumers = 4, words = 6>
    %exchange = tile.shared : !tile.shared<1x32x64xf32, padded row_major>
    %stages = tile.shared : !tile.shared<2x64x64xbf16, swizzled row_major>
  }
  return %y : !tensor
}

// -----

#launch = #tile.launch<target = "sm_80", warps = 4>
!tensor = tensor<?x128xbf16>
!matrix = memref<?x128xbf16, strided<[?, 1]>, #tile.global<16>>
#buffers = [#tile.buffer<"lhs", "MK">, #tile.buffer<"result", "MN">]

// CHECK: shared_bytes = 9216
// CHECK-COUNT-2: address = 0
func.func @overlaid(%x: !tensor) -> !tensor {
  %y = tile.kernel(%x : !tensor) -> !tensor attributes {buffers = #buffers, launch = #launch} {
  ^bb0(%lhs: !matrix, %result: !matrix):
    %stages = tile.shared : !tile.shared<1x64x64xbf16, swizzled row_major>
    %exchange = tile.shared {overlay} : !tile.shared<1x32x64xf32, padded row_major>
  }
  return %y : !tensor
}
