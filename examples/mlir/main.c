/* Calls the function that the build made of layer.mlir. */

#include <gg-c/gg.h>

#include <stdio.h>

/* MLIR's descriptor of a memref. `shape` holds the sizes, then the strides. */
typedef struct {
  void *allocated, *aligned;
  int64_t offset, shape[6];
} MemRef;

/* NOLINTNEXTLINE(clang-diagnostic-reserved-*): MLIR chooses the name. */
void _mlir_ciface_layer(MemRef *x, MemRef *w, MemRef *ends, MemRef *out);

static void run(int32_t lastEnd) {
  float x[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}};
  float w[2][4][3] = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {0, 0, 0}},
                      {{1, 0, 0}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  int32_t ends[2] = {1, lastEnd};
  float out[2][3];
  _mlir_ciface_layer(&(MemRef){x, x, 0, {2, 4, 4, 1}}, &(MemRef){w, w, 0, {2, 4, 3, 12, 3, 1}},
                     &(MemRef){ends, ends, 0, {2, 1}}, &(MemRef){out, out, 0, {2, 3, 3, 1}});

  /* Generated code has nowhere to return an error to, so it waits here. */
  if (ggSynchronize((GgDevice){GG_DEVICE_CPU, 0}) != GG_OK)
    printf("refused: %s\n", ggLastError());
  for (int row = 0; row < 2; ++row)
    printf("%g %g %g\n", out[row][0], out[row][1], out[row][2]);
}

int main(void) {
  run(2);
  run(7);
  return 0;
}
