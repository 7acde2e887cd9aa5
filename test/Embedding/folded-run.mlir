// A function gives the same value whether upstream's loops do the linalg ops, or an epilogue does.
// DEFINE: %{run} = mlir-opt --one-shot-bufferize --convert-linalg-to-loops --convert-scf-to-cf \
// DEFINE:     --expand-strided-metadata --lower-affine --convert-to-llvm --reconcile-unrealized-casts \
// DEFINE:   | mlir-runner --shared-libs=%{lib}/libgg.so
// RUN: gg-opt %s --gg-lower-to-runtime-calls | %{run} | FileCheck %s
// RUN: gg-opt %s --gg-fold-elementwise --gg-lower-to-runtime-calls -o %t
// RUN: not grep linalg %t
// RUN: cat %t | %{run} | FileCheck %s

!y = tensor<2x4xf32>
!half = tensor<2x2xf32>

// The second row is [10, 12, 14, 16], and 12 * 16 + 200 + 14 is 406.
// CHECK: 4.060000e+02
func.func @main() -> f32 {
  %x = arith.constant dense<[[1.0], [2.0]]> : tensor<2x1xf32>
  %w = arith.constant dense<[[[1.0, 2.0, 3.0, 4.0]], [[5.0, 6.0, 7.0, 8.0]]]> : tensor<2x1x4xf32>
  %shift = arith.constant dense<[100.0, 200.0]> : tensor<2xf32>
  %y = grouped_mm.matmul %x, %w offsets [1, 2] : tensor<2x1xf32>, tensor<2x1x4xf32> -> !y
  %gate = tensor.extract_slice %y[0, 0] [2, 2] [1, 1] : !y to !half
  %up = tensor.extract_slice %y[0, 2] [2, 2] [1, 1] : !y to !half
  %empty = tensor.empty() : !half
  %product = linalg.mul ins(%gate, %up : !half, !half) outs(%empty : !half) -> !half
  %spread = linalg.broadcast ins(%shift : tensor<2xf32>) outs(%empty : !half) dimensions = [0]
  %z = linalg.add ins(%product, %spread : !half, !half) outs(%empty : !half) -> !half
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %a = tensor.extract %z[%c1, %c1] : !half
  %b = tensor.extract %y[%c1, %c2] : !y
  %sum = arith.addf %a, %b : f32
  return %sum : f32
}
