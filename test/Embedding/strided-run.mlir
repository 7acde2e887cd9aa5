// A failure spoils only its own elements of a destination: the column beside them still holds 7.
// RUN: gg-opt %s --one-shot-bufferize --gg-lower-to-runtime-calls=packed-fp4 \
// RUN:   | mlir-opt --llvm-request-c-wrappers --convert-scf-to-cf --expand-strided-metadata \
// RUN:       --lower-affine --convert-to-llvm --reconcile-unrealized-casts -o %t
// RUN: mlir-runner %t -e beside --shared-libs=%{lib}/libgg.so | FileCheck %s --check-prefix=BESIDE
// BESIDE: 7.000000e+00
func.func @beside() -> f32 {
  %x = arith.constant dense<1.0> : tensor<2x1xf32>
  %w = arith.constant dense<1.0> : tensor<1x1x1xf32>
  %nine = arith.constant 9 : i32
  %ends = tensor.from_elements %nine : tensor<1xi32>
  %seven = arith.constant 7.0 : f32
  %all = tensor.from_elements %seven, %seven, %seven, %seven : tensor<2x2xf32>
  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<1xi32>
      : tensor<2x1xf32>, tensor<1x1x1xf32> -> tensor<2x1xf32>
  %z = tensor.insert_slice %y into %all[0, 0] [2, 1] [1, 1] : tensor<2x1xf32> into tensor<2x2xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %kept = tensor.extract %z[%c0, %c1] : tensor<2x2xf32>
  %own = tensor.extract %z[%c1, %c0] : tensor<2x2xf32>
  %isNan = arith.cmpf uno, %own, %own : f32
  %result = arith.select %isNan, %kept, %own : f32
  return %result : f32
}

// The second byte, 0x72, holds 1 and 6.
// RUN: mlir-runner %t -e packed --shared-libs=%{lib}/libgg.so | FileCheck %s --check-prefix=PACKED
// PACKED: 6.100000e+01
memref.global "private" constant @bytes : memref<4xi8> = dense<[0x11, 0x72, 0, 0]>
func.func @packed() -> f32 {
  %c0 = arith.constant 0 : index
  %bytes = memref.get_global @bytes : memref<4xi8>
  %all = memref.view %bytes[%c0][] : memref<4xi8> to memref<2x1x2xf4E2M1FN>
  %both = bufferization.to_tensor %all restrict : memref<2x1x2xf4E2M1FN> to tensor<2x1x2xf4E2M1FN>
  %codes = tensor.extract_slice %both[1, 0, 0] [1, 1, 2] [1, 1, 1]
      : tensor<2x1x2xf4E2M1FN> to tensor<1x2xf4E2M1FN>
  %scale = arith.constant dense<1.0> : tensor<1x1xf32>
  %x = grouped_mm.dequantize %codes, %scale block [1, 0]
      : tensor<1x2xf4E2M1FN>, tensor<1x1xf32> -> tensor<1x2xf32>
  %w = arith.constant dense<[[[1.0], [10.0]]]> : tensor<1x2x1xf32>
  %y = grouped_mm.matmul %x, %w offsets [1] : tensor<1x2xf32>, tensor<1x2x1xf32> -> tensor<1x1xf32>
  %sum = tensor.extract %y[%c0, %c0] : tensor<1x1xf32>
  return %sum : f32
}
