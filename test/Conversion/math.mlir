// RUN: gg-opt %s --gg-pipeline=target=sm_80 | FileCheck %s --check-prefix=NVIDIA --implicit-check-not=llvm.fdiv
// RUN: gg-opt %s --gg-pipeline=target=gfx942 | FileCheck %s --check-prefix=AMD --implicit-check-not=llvm.fdiv
// RUN: gg-opt %s --gg-pipeline=target=cpu | FileCheck %s --check-prefix=CPU --implicit-check-not=llvm.intr.exp

// A division that allows no approximation stays one.
// RUN: sed 's/ fastmath<afn>//' %s | gg-opt --gg-pipeline=target=sm_80 \
// RUN:   | FileCheck %s --check-prefix=CPU --implicit-check-not=rcp.approx

// The logistic function needs no flag.
// RUN: sed 's/%%value, %%sum fastmath<afn>/%%one, %%sum/' %s | gg-opt --gg-pipeline=target=sm_80 \
// RUN:   | FileCheck %s --check-prefix=NVIDIA --implicit-check-not=llvm.fdiv

// NVIDIA: llvm.call_intrinsic "llvm.nvvm.ex2.approx.ftz"
// NVIDIA: llvm.call_intrinsic "llvm.nvvm.rcp.approx.ftz.f"
// AMD: llvm.call_intrinsic "llvm.amdgcn.exp2"
// AMD: llvm.call_intrinsic "llvm.amdgcn.rcp"
// CPU: llvm.fdiv
!y = tensor<2x16x16xf32>
func.func @silu(%x: tensor<2x16x64xbf16>, %w: tensor<2x64x16xbf16>) -> !y {
  %y = grouped_mm.matmul %x, %w : tensor<2x16x64xbf16>, tensor<2x64x16xbf16> -> !y
  %z = grouped_mm.epilogue (%y) as [element] to [element] : (!y) -> (!y) {
  ^bb0(%value: f32):
    %one = arith.constant 1.0 : f32
    %negated = arith.negf %value : f32
    %grown = math.exp %negated : f32
    %sum = arith.addf %grown, %one : f32
    %result = arith.divf %value, %sum fastmath<afn> : f32
    grouped_mm.yield %result
  }
  return %z : !y
}
