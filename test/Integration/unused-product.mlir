// An epilogue may take no notice of its product, as the derivative of a step does.
// RUN: gg-compile %s --target=sm_90a --emit=asm | FileCheck %s
// CHECK-NOT: wgmma.mma_async
// CHECK: st.global

!y = tensor<?x24xf32, #grouped_mm.layout<row_major, align = 4>>
func.func @f(%x: tensor<?x64xbf16>, %w: tensor<2x64x24xbf16>, %ends: tensor<2xi32>) -> !y {
  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<2xi32>
      : tensor<?x64xbf16>, tensor<2x64x24xbf16> -> !y
  %z = grouped_mm.epilogue (%y) as [element] to [element] : (!y) -> !y {
  ^bb0(%product: f32):
    %one = arith.constant 1.0 : f32
    grouped_mm.yield %one
  }
  return %z : !y
}
