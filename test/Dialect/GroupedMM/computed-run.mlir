// Casts around an op, and offsets that the function makes, compile and give the right values.
// RUN: gg-run %s --entry=casts | FileCheck %s
// RUN: gg-run %s --entry=sizes | FileCheck %s
// RUN: gg-run %s --entry=known | FileCheck %s
// RUN: gg-run %s --entry=last_is_known | FileCheck %s
// CHECK: PASS

!x = tensor<32x16xf32>
!open = tensor<?x16xf32>
!w = tensor<2x16x16xf32>
!ends = tensor<2xi32>

func.func @casts(%codes: tensor<32x16xf8E4M3FN>, %scales: tensor<32x1xf32>, %w: !w, %ends: !ends) -> !x {
  %stored = grouped_mm.dequantize %codes, %scales block [1, 0]
      : tensor<32x16xf8E4M3FN>, tensor<32x1xf32> -> !x
  %x = tensor.cast %stored : !x to !open
  %any = tensor.cast %ends : !ends to tensor<?xi32>
  %y = grouped_mm.matmul %x, %w offsets %any : tensor<?xi32> : !open, !w -> !open
  %z = tensor.cast %y : !open to !x
  return %z : !x
}

func.func @sizes(%x: !open, %w: !w, %sizes: !ends) -> !open {
  %y = grouped_mm.matmul %x, %w sizes %sizes : !ends tail zero : !open, !w -> !open
  return %y : !open
}

func.func @known(%x: !x, %w: !w) -> !x {
  %steps = arith.constant dense<[1, 2]> : !ends
  %length = arith.constant dense<16> : !ends
  %ends = arith.muli %steps, %length : !ends
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends : !x, !w -> !x
  return %y : !x
}

func.func @last_is_known(%x: !x, %w: !w, %given: !ends) -> !x {
  %c0 = arith.constant 0 : index
  %mask = arith.constant 15 : i32
  %last = arith.constant 32 : i32
  %any = tensor.extract %given[%c0] : !ends
  %first = arith.andi %any, %mask : i32
  %ends = tensor.from_elements %first, %last : !ends
  %y = grouped_mm.matmul %x, %w offsets %ends : !ends : !x, !w -> !x
  return %y : !x
}
