// RUN: gg-run %s --target=cpu | FileCheck %s

// Separate matrices cannot be copied, so they are written through a cast.
// CHECK: PASS
!known = tensor<3x24x40xbf16, #grouped_mm.separate<<row_major>>>
!any = tensor<?x24x40xbf16, #grouped_mm.separate<<row_major>>>
func.func @refined(%a: tensor<24x?xbf16>, %b: tensor<?x40xbf16>) -> !any {
  %y = grouped_mm.matmul %a, %b offsets [3, 3, 16] : tensor<24x?xbf16>, tensor<?x40xbf16> -> !known
  %cast = tensor.cast %y : !known to !any
  return %cast : !any
}
