// RUN: gg-opt %s --gg-fold-elementwise | FileCheck %s

!x = tensor<?x16xbf16>
!w = tensor<2x16x32xbf16>
!ends = tensor<2xi32>
!y = tensor<?x32xf32>
!half = tensor<?x16xf32>
#same = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>

// CHECK-LABEL: @chain
// CHECK-NEXT:  %[[Y:.*]] = grouped_mm.matmul
// CHECK-NEXT:  %[[Z:.*]]:2 = grouped_mm.epilogue (%[[Y]], %arg3, %arg4, %arg5)
// CHECK-SAME:      as [element, column, row, element] to [element, element]
// CHECK-NEXT:  ^bb0(%[[P:.*]]: f32, %[[COLUMN:.*]]: f32, %[[ROW:.*]]: f32, %[[WHOLE:.*]]: f32):
// CHECK-NEXT:    %[[SUM:.*]] = arith.addf %[[P]], %[[COLUMN]]
// CHECK-NEXT:    %[[REST:.*]] = arith.truncf %[[WHOLE]] : f32 to bf16
// CHECK-NEXT:    %[[SCALED:.*]] = arith.mulf %[[SUM]], %[[ROW]]
// CHECK-NEXT:    %[[TWO:.*]] = arith.constant 2.0
// CHECK-NEXT:    %[[TWICE:.*]] = arith.mulf %[[SCALED]], %[[TWO]]
// CHECK-NEXT:    %[[ROUNDED:.*]] = arith.truncf %[[TWICE]]
// CHECK-NEXT:    %[[LAST:.*]] = arith.addf %[[ROUNDED]], %[[REST]] : bf16
// CHECK-NEXT:    %[[WIDE:.*]] = arith.extf %[[LAST]]
// CHECK-NEXT:    grouped_mm.yield %[[SUM]], %[[WIDE]]
// CHECK-NEXT:  }
// CHECK-NEXT:  return %[[Z]]#1, %[[Z]]#0
func.func @chain(%x: !x, %w: !w, %ends: !ends, %shift: tensor<32xf32>, %weights: tensor<?xf32>,
                 %rest: tensor<?x32xbf16>) -> (tensor<?x32xbf16>, !y) {
  %c0 = arith.constant 0 : index
  %two = arith.constant 2.0 : f32
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends : !x, !w -> !y
  %rows = tensor.dim %y, %c0 : !y
  %empty = tensor.empty(%rows) : !y
  %spread = linalg.broadcast ins(%shift : tensor<32xf32>) outs(%empty : !y) dimensions = [0]
  %sum = linalg.add ins(%y, %spread : !y, !y) outs(%empty : !y) -> !y
  %z = linalg.generic {indexing_maps = [#same, #row, #same], iterator_types = ["parallel", "parallel"]}
      ins(%sum, %weights : !y, tensor<?xf32>) outs(%rest : tensor<?x32xbf16>) {
  ^bb0(%a: f32, %weight: f32, %old: bf16):
    %scaled = arith.mulf %a, %weight : f32
    %twice = arith.mulf %scaled, %two : f32
    %rounded = arith.truncf %twice : f32 to bf16
    %new = arith.addf %rounded, %old : bf16
    linalg.yield %new : bf16
  } -> tensor<?x32xbf16>
  return %z, %sum : tensor<?x32xbf16>, !y
}

// tanh(0) * 0 is 0, so the spare rows agree.
// CHECK-LABEL: @halves
// CHECK-NEXT:  grouped_mm.matmul
// CHECK-NEXT:  as [concatenated] to [concatenated, element]
// CHECK-NEXT:  ^bb0(%[[GATE:.*]]: f32, %[[UP:.*]]: f32):
// CHECK-NEXT:    %[[BENT:.*]] = math.tanh %[[GATE]]
// CHECK-NEXT:    %[[PRODUCT:.*]] = arith.mulf %[[BENT]], %[[UP]]
// CHECK-NEXT:    grouped_mm.yield %[[GATE]], %[[UP]], %[[PRODUCT]]
func.func @halves(%x: !x, %w: !w, %ends: !ends) -> (!y, !half) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !x
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends tail zero : !x, !w -> !y
  %gate = tensor.extract_slice %y[0, 0] [%rows, 16] [1, 1] : !y to !half
  %up = tensor.extract_slice %y[0, 16] [%rows, 16] [1, 1] : !y to !half
  %bent = linalg.tanh ins(%gate : !half) outs(%gate : !half) -> !half
  %z = linalg.mul ins(%bent, %up : !half, !half) outs(%gate : !half) -> !half
  return %y, %z : !y, !half
}

// An op before the split runs for both columns of a pair.
// CHECK-LABEL: @even_and_odd
// CHECK-NEXT:  grouped_mm.matmul
// CHECK-NEXT:  as [interleaved, interleaved] to [element]
// CHECK-NEXT:  ^bb0(%[[A0:.*]]: f32, %[[A1:.*]]: f32, %[[B0:.*]]: f32, %[[B1:.*]]: f32):
// CHECK-NEXT:    %[[ODD:.*]] = arith.addf %[[A1]], %[[B1]]
// CHECK-NEXT:    %[[EVEN:.*]] = arith.addf %[[A0]], %[[B0]]
// CHECK-NEXT:    arith.subf %[[ODD]], %[[EVEN]]
func.func @even_and_odd(%x: !x, %w: !w, %ends: !ends, %other: !y) -> !half {
  %c0 = arith.constant 0 : index
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends : !x, !w -> !y
  %sum = linalg.add ins(%y, %other : !y, !y) outs(%y : !y) -> !y
  %rows = tensor.dim %sum, %c0 : !y
  %even = tensor.extract_slice %sum[0, 0] [%rows, 16] [1, 2] : !y to !half
  %odd = tensor.extract_slice %sum[0, 1] [%rows, 16] [1, 2] : !y to !half
  %z = linalg.sub ins(%odd, %even : !half, !half) outs(%odd : !half) -> !half
  return %z : !half
}

// CHECK-LABEL: @scalar
// CHECK:       %[[REPEATED:.*]] = tensor.splat %arg3
// CHECK-NEXT:  grouped_mm.epilogue (%{{.*}}, %[[REPEATED]]) as [element, row]
// CHECK-NOT:   linalg
func.func @scalar(%x: !x, %w: !w, %ends: !ends, %factor: f32) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends : !x, !w -> !y
  %filled = linalg.fill ins(%factor : f32) outs(%y : !y) -> !y
  %z = linalg.mul ins(%y, %filled : !y, !y) outs(%y : !y) -> !y
  return %z : !y
}

// exp(0) is 1 in the spare rows, where an epilogue would give 0.
// CHECK-LABEL: @up_to_what_changes_zeros
// CHECK:       grouped_mm.epilogue
// CHECK:         math.tanh {{.*}} : bf16
// CHECK-NOT:     math.exp
// CHECK:       linalg.exp
!narrow = tensor<?x32xbf16>
func.func @up_to_what_changes_zeros(%x: !x, %w: !w, %ends: !ends) -> !narrow {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends tail zero : !x, !w -> !narrow
  %bent = linalg.tanh ins(%y : !narrow) outs(%y : !narrow) -> !narrow
  %z = linalg.exp ins(%bent : !narrow) outs(%y : !narrow) -> !narrow
  return %z : !narrow
}

// The other operand may be NaN in the spare rows.
// CHECK-LABEL: @spare_rows_of_another
// CHECK-NOT:   grouped_mm.epilogue
func.func @spare_rows_of_another(%x: !x, %w: !w, %ends: !ends, %other: !y) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends tail zero : !x, !w -> !y
  %z = linalg.mul ins(%y, %other : !y, !y) outs(%y : !y) -> !y
  return %z : !y
}

// CHECK-LABEL: @empty_group
// CHECK:       grouped_mm.matmul {{.*}} offsets [8, 8]
// CHECK-NEXT:  linalg.exp
// CHECK:       grouped_mm.matmul {{.*}} offsets [3, 8]
// CHECK-NEXT:  grouped_mm.epilogue
!dw = tensor<2x4x4xf32>
func.func @empty_group(%a: tensor<4x8xf32>, %b: tensor<8x4xf32>) -> (!dw, !dw) {
  %empty = grouped_mm.matmul %a, %b offsets [8, 8] : tensor<4x8xf32>, tensor<8x4xf32> -> !dw
  %kept = linalg.exp ins(%empty : !dw) outs(%empty : !dw) -> !dw
  %full = grouped_mm.matmul %a, %b offsets [3, 8] : tensor<4x8xf32>, tensor<8x4xf32> -> !dw
  %folded = linalg.exp ins(%full : !dw) outs(%full : !dw) -> !dw
  return %kept, %folded : !dw, !dw
}

// CHECK-LABEL: @not_elementwise
// CHECK-NOT:   grouped_mm.epilogue
func.func @not_elementwise(%x: !x, %w: !w, %ends: !ends, %some: index, %out: tensor<32x?xf32>)
    -> (!half, tensor<32x?xf32>, !y, !y) {
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends : !x, !w -> !y
  %top = tensor.extract_slice %y[0, 0] [%some, 16] [1, 1] : !y to !half
  %fewer = linalg.exp ins(%top : !half) outs(%top : !half) -> !half

  %y1 = grouped_mm.matmul %x, %w offsets %ends : !ends : !x, !w -> !y
  %turned = linalg.transpose ins(%y1 : !y) outs(%out : tensor<32x?xf32>) permutation = [1, 0]

  %y2 = grouped_mm.matmul %x, %w offsets %ends : !ends : !x, !w -> !y
  %numbered = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel", "parallel"]}
      outs(%y2 : !y) {
  ^bb0(%a: f32):
    %m = linalg.index 0 : index
    %integer = arith.index_cast %m : index to i32
    %number = arith.sitofp %integer : i32 to f32
    linalg.yield %number : f32
  } -> !y

  %y3 = grouped_mm.matmul %x, %w offsets %ends : !ends accumulate %numbered : !y : !x, !w -> !y
  %after = linalg.exp ins(%y3 : !y) outs(%y3 : !y) -> !y
  return %fewer, %turned, %numbered, %after : !half, tensor<32x?xf32>, !y, !y
}
// CHECK:       return
