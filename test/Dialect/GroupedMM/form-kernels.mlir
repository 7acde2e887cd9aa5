// RUN: gg-opt %s --split-input-file --gg-form-kernels=target=sm_90a --mlir-print-local-scope | FileCheck %s

// One kernel for all rows stays as it is.
// CHECK-NOT:   gg.programs
// CHECK-LABEL: func.func @gg_one(
// CHECK-SAME:  attributes {gg.kernel}
// CHECK-NOT:   expected_rows
!m = tensor<2x8x8xf32>
func.func @one(%a: !m, %b: !m) -> !m {
  %c = grouped_mm.matmul %a, %b : !m, !m -> !m
  return %c : !m
}

// -----

// Dynamic rows get a kernel for each range, and the one for the most rows has the plain name.
// CHECK:       kernels = ["gg_ranges", "gg_ranges_0", "gg_ranges_1", "gg_ranges_2"]
// CHECK-SAME:  most_rows\22:2,{{.*}}most_rows\22:96,{{.*}}most_rows\22:1280,{{.*}}most_rows\22:1073741824,
// CHECK-LABEL: func.func @gg_ranges(
// CHECK-NEXT:  expected_rows = 8192
func.func @ranges(%x: tensor<?x256xbf16>, %w: tensor<8x256x512xbf16>, %o: tensor<8xi32>) -> tensor<?x512xbf16> {
  %y = grouped_mm.matmul %x, %w offsets %o : tensor<8xi32> : tensor<?x256xbf16>, tensor<8x256x512xbf16> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}

// -----

// Equal kernels are one, and the product between them is a temporary.
// CHECK:      kernels = ["gg_chain_matmul"]
// CHECK-SAME: temporaries\22:[{\22type\22:\22f32
!m = tensor<2x8x8xf32>
func.func @chain(%a: !m, %b: !m) -> !m {
  %c = grouped_mm.matmul %a, %b : !m, !m -> !m
  %d = grouped_mm.matmul %c, %b : !m, !m -> !m
  return %d : !m
}

// -----

// A transpose is a layout: of an operand, through a dequantize, and of a result.
// CHECK:       kernels = ["gg_turned_matmul"]
// CHECK-LABEL: func.func @gg_turned_matmul(
// CHECK-SAME:  tensor<2x64x32xf8E4M3FN, #grouped_mm.layout<column_major>>
// CHECK-SAME:  -> tensor<2x16x32xbf16, #grouped_mm.layout<column_major>>
// CHECK-NEXT:  grouped_mm.dequantize {{.*}} block [32, 1]
// CHECK-NEXT:  grouped_mm.matmul
// CHECK-NEXT:  return
func.func @turned(%x: tensor<2x16x64xbf16>, %q: tensor<2x32x64xf8E4M3FN>, %s: tensor<2x32x2xf32>) -> tensor<2x32x16xbf16> {
  %w = grouped_mm.dequantize %q, %s block [1, 32] : tensor<2x32x64xf8E4M3FN>, tensor<2x32x2xf32> -> tensor<2x32x64xbf16>
  %e = tensor.empty() : tensor<2x64x32xbf16>
  %t = linalg.transpose ins(%w : tensor<2x32x64xbf16>) outs(%e : tensor<2x64x32xbf16>) permutation = [0, 2, 1]
  %y = grouped_mm.matmul %x, %t : tensor<2x16x64xbf16>, tensor<2x64x32xbf16> -> tensor<2x16x32xbf16>
  %f = tensor.empty() : tensor<2x32x16xbf16>
  %z = linalg.transpose ins(%y : tensor<2x16x32xbf16>) outs(%f : tensor<2x32x16xbf16>) permutation = [0, 2, 1]
  return %z : tensor<2x32x16xbf16>
}

// -----

// A kernel that needs rows gets a copy of a transpose.
// CHECK: kernels = ["gg_copied_copy", "gg_copied_combine"]
func.func @copied(%x: tensor<16x32xf32>, %at: tensor<4x2xi32>) -> tensor<4x16xf32> {
  %e = tensor.empty() : tensor<32x16xf32>
  %t = linalg.transpose ins(%x : tensor<16x32xf32>) outs(%e : tensor<32x16xf32>) permutation = [1, 0]
  %y = grouped_mm.combine %t[%at] : tensor<32x16xf32>, tensor<4x2xi32> -> tensor<4x16xf32>
  return %y : tensor<4x16xf32>
}

// -----

// A product that is used beside its epilogue is computed once.
// CHECK-LABEL: func.func @gg_shared(
// CHECK-NEXT:  grouped_mm.matmul
// CHECK-NEXT:  grouped_mm.epilogue {{.*}} to [element, element]
// CHECK-NOT:   grouped_mm.matmul
!m = tensor<2x8x8xf32>
func.func @shared(%a: !m, %b: !m) -> (!m, !m) {
  %c = grouped_mm.matmul %a, %b : !m, !m -> !m
  %d = grouped_mm.epilogue (%c) as [element] to [element] : (!m) -> !m {
  ^bb0(%v: f32):
    %t = math.tanh %v : f32
    grouped_mm.yield %t
  }
  return %c, %d : !m, !m
}

// -----

// Many ids get a histogram, and few do not.
// CHECK:      kernels = ["gg_sort_histogram", "gg_sort_route", "gg_sort_route_0"]
// CHECK-SAME: most_rows\22:103,
func.func @sort(%ids: tensor<?x8xi32>) -> tensor<?xi32> {
  %r:3 = grouped_mm.route %ids : tensor<?x8xi32> -> tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>
  return %r#1 : tensor<?xi32>
}

// -----

// A function with none of the dialect's ops is someone else's.
// CHECK-LABEL: func.func @other(
// CHECK-NEXT:  arith.addf
func.func @other(%a: tensor<4xf32>) -> tensor<4xf32> {
  %b = arith.addf %a, %a : tensor<4xf32>
  return %b : tensor<4xf32>
}

// -----

// An argument that is added to is not copied, whatever comes before.
// CHECK: kernels = ["gg_added_generic", "gg_added_matmul"]
!m = tensor<2x8x8xf32>
func.func @added(%a: !m, %b: !m, %old: !m) -> !m {
  %e = math.exp %a : !m
  %c = grouped_mm.matmul %e, %b accumulate %old : !m : !m, !m -> !m
  return %c : !m
}
