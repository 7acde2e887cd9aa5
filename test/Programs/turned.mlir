// Quantizing what is column-major: in whole rows, and with no alignment.

// RUN: gg-run %s --entry=whole_rows --target=cpu
// RUN: gg-run %s --entry=whole_rows --target=sm_90a --emulate
// RUN: gg-run %s --entry=short_rows --target=cpu
// RUN: gg-run %s --entry=short_rows --target=gfx942 --emulate
// RUN: gg-run %s --entry=misaligned --target=sm_90a --emulate

!long = tensor<19x4200xbf16, #grouped_mm.layout<column_major>>
func.func @whole_rows(%x: !long) -> (tensor<19x4200xf8E4M3FN>, tensor<19x1xf32>) {
  %codes, %scales = grouped_mm.quantize %x block [1, 0]
      : !long -> tensor<19x4200xf8E4M3FN>, tensor<19x1xf32>
  return %codes, %scales : tensor<19x4200xf8E4M3FN>, tensor<19x1xf32>
}

!short = tensor<2x21x70xf32, #grouped_mm.layout<column_major>>
func.func @short_rows(%x: !short) -> (tensor<2x21x70xf8E4M3FN>, tensor<2x21x1xf32>) {
  %codes, %scales = grouped_mm.quantize %x block [1, 0]
      : !short -> tensor<2x21x70xf8E4M3FN>, tensor<2x21x1xf32>
  return %codes, %scales : tensor<2x21x70xf8E4M3FN>, tensor<2x21x1xf32>
}

!odd = tensor<75x200xbf16, #grouped_mm.layout<column_major, align = 2>>
func.func @misaligned(%x: !odd) -> (tensor<75x200xf8E4M3FN>, tensor<75x2xf32>) {
  %codes, %scales = grouped_mm.quantize %x block [1, 128]
      : !odd -> tensor<75x200xf8E4M3FN>, tensor<75x2xf32>
  return %codes, %scales : tensor<75x200xf8E4M3FN>, tensor<75x2xf32>
}
