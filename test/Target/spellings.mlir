// RUN: gg-opt %s --gg-select-config=target=sm_90 | FileCheck %s -DNAME=sm_90a
// RUN: gg-opt %s --gg-select-config=target=compute_100 | FileCheck %s -DNAME=sm_100a
// RUN: gg-opt %s --gg-select-config=target=SM86 | FileCheck %s -DNAME=sm_86
// RUN: gg-opt %s --gg-select-config=target=12.1 | FileCheck %s -DNAME=sm_121a
// RUN: gg-opt %s --gg-select-config=target=gfx90a:sramecc+:xnack- | FileCheck %s -DNAME=gfx90a
// RUN: not gg-opt %s --gg-select-config=target=gfx90 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// CHECK: target = "[[NAME]]"
// UNKNOWN: unknown target 'gfx90'
func.func @f(%x: tensor<24x16xbf16>, %w: tensor<2x16x16xbf16>) -> tensor<24x16xbf16> {
  %y = grouped_mm.matmul %x, %w offsets [7, 24]
      : tensor<24x16xbf16>, tensor<2x16x16xbf16> -> tensor<24x16xbf16>
  return %y : tensor<24x16xbf16>
}
