// DEFINE: %{opt} = mlir-opt %s --load-dialect-plugin=%{lib}/gg-plugin.so --load-pass-plugin=%{lib}/gg-plugin.so
// RUN: %{opt} --pass-pipeline='builtin.module(inline,gg-pipeline{target=gfx942})' | FileCheck %s
// RUN: %{opt} --pass-pipeline='builtin.module(gg-convert-to-linalg)' | FileCheck %s --check-prefix=LINALG
// RUN: %{opt} --pass-pipeline='builtin.module(one-shot-bufferize,gg-lower-to-runtime-calls)' \
// RUN:     --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefix=CALLS

// CHECK: mfma
// LINALG: linalg.matmul
func.func @f(%x: tensor<64x32xbf16>, %w: tensor<2x32x32xbf16>) -> tensor<64x32xbf16> {
  // CALLS: call @gg_matmul({{.*}} loc("{{.*}}plugin.mlir":[[@LINE+1]]:8)
  %y = grouped_mm.matmul %x, %w offsets [3, 64]
      : tensor<64x32xbf16>, tensor<2x32x32xbf16> -> tensor<64x32xbf16>
  return %y : tensor<64x32xbf16>
}
