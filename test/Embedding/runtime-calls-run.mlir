// mlir-runner has an LLVM of its own, beside which libgg compiles the kernel.
// RUN: gg-opt %s --gg-lower-to-runtime-calls \
// RUN:   | mlir-opt --one-shot-bufferize --convert-scf-to-cf --expand-strided-metadata \
// RUN:       --convert-to-llvm --reconcile-unrealized-casts \
// RUN:   | mlir-runner --shared-libs=%{lib}/libgg.so | FileCheck %s

!sums = tensor<?x1x1xf32>

// The first group adds 1 * 4 + 2 * 5 to 100, and the tensor that held 100 still does.
// CHECK: 1.140000e+04
func.func @main() -> f32 {
  %a = arith.constant dense<[[1.0, 2.0, 3.0]]> : tensor<1x3xf32>
  %b = arith.constant dense<[[4.0], [5.0], [6.0]]> : tensor<3x1xf32>
  %ends = arith.constant dense<[2, 3]> : tensor<2xi64>
  %start = arith.constant dense<100.0> : tensor<2x1x1xf32>
  %before = tensor.cast %start : tensor<2x1x1xf32> to !sums
  %after = grouped_mm.matmul %a, %b offsets %ends : tensor<2xi64> accumulate %before : !sums
      : tensor<1x3xf32>, tensor<3x1xf32> -> !sums
  %c0 = arith.constant 0 : index
  %old = tensor.extract %before[%c0, %c0, %c0] : !sums
  %new = tensor.extract %after[%c0, %c0, %c0] : !sums
  %product = arith.mulf %old, %new : f32
  return %product : f32
}

// A sum that lacks a term is NaN, and the failure that nobody takes is printed at the end.
// RUN: gg-opt %s --gg-lower-to-runtime-calls \
// RUN:   | mlir-opt --one-shot-bufferize --convert-scf-to-cf --expand-strided-metadata \
// RUN:       --convert-to-llvm --reconcile-unrealized-casts \
// RUN:   | mlir-runner -e spoiled --shared-libs=%{lib}/libgg.so 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SPOILED
// SPOILED-DAG: nan
// SPOILED-DAG: no call has reported: offset 9 of group 1 is past the extent 3 (at {{.*}}runtime-calls-run.mlir:{{[0-9]+}}:12)
func.func @spoiled() -> f32 {
  %a = arith.constant dense<1.0> : tensor<1x3xf32>
  %b = arith.constant dense<1.0> : tensor<3x1xf32>
  %valid = arith.constant dense<[2, 3]> : tensor<2xi64>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %past = arith.constant 9 : i64
  %ends = tensor.insert %past into %valid[%c1] : tensor<2xi64>
  %before = arith.constant dense<100.0> : tensor<2x1x1xf32>
  %after = grouped_mm.matmul %a, %b offsets %ends : tensor<2xi64>
      accumulate %before : tensor<2x1x1xf32> : tensor<1x3xf32>, tensor<3x1xf32> -> tensor<2x1x1xf32>
  %new = tensor.extract %after[%c0, %c0, %c0] : tensor<2x1x1xf32>
  return %new : f32
}
