// RUN: gg-opt %S/../../Programs/Inputs/fused.mlir > %t
// RUN: gg-opt %t | FileCheck %s
// RUN: gg-opt %t --emit-bytecode | gg-opt | FileCheck %s
// RUN: gg-opt %t --mlir-print-op-generic | gg-opt | FileCheck %s

// CHECK-LABEL: @nvfp4
// CHECK: grouped_mm.dequantize %arg1, %arg2 block [16, 1] swizzled factor %arg3 : tensor<4xf32> :
// CHECK-LABEL: @gradient
// CHECK: -> tensor<4x24x16xf32, #grouped_mm.separate<<row_major>>>
// CHECK-LABEL: @swiglu
// CHECK: grouped_mm.gather %arg0[%arg1] dim 0
// CHECK: grouped_mm.epilogue (%1, %arg4) as [concatenated, row] to [interleaved, element, sums]
// CHECK: grouped_mm.scatter %2#1 into %arg5[%arg6]
